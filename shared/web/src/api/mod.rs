//! The HTTP API. Each route is registered once, for the router and the OpenAPI document alike.

mod bearer;
mod channels;
mod cursor;
mod dead_letters;
mod deliveries;
mod document;
mod messages;
mod receipts;
mod rules;
mod status;
mod whatsapp;

use std::sync::Arc;

use axum::{Json, Router, extract::State, routing::get};
use doorstep_core::Engine;
use serde::Deserialize;
use utoipa::{IntoParams, openapi::OpenApi};
use utoipa_axum::{router::OpenApiRouter, routes};

type Shared = State<Arc<Engine>>;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Whose {
    /// For a key of all tenants. A tenant's key can name only its own.
    tenant: Option<String>,
}

fn routes() -> OpenApiRouter<Arc<Engine>> {
    OpenApiRouter::default()
        .routes(routes!(messages::publish))
        .routes(routes!(deliveries::list_deliveries))
        .routes(routes!(deliveries::show_delivery))
        .routes(routes!(deliveries::preview_delivery))
        .routes(routes!(dead_letters::send_again))
        .routes(routes!(deliveries::list_dead_letters))
        .routes(routes!(dead_letters::list_causes))
        .routes(routes!(dead_letters::replay_dead_letter))
        .routes(routes!(dead_letters::discard_dead_letter))
        .routes(routes!(dead_letters::replay_dead_letters))
        .routes(routes!(dead_letters::discard_dead_letters))
        .routes(routes!(dead_letters::show_job))
        .routes(routes!(channels::list_channels, channels::create_channel))
        .routes(routes!(channels::show_channel, channels::change_channel, channels::delete_channel))
        .routes(routes!(channels::pause_channel))
        .routes(routes!(channels::resume_channel))
        .routes(routes!(channels::test_channel))
        .routes(routes!(channels::rotate_secret))
        .routes(routes!(rules::list_rules))
        .routes(routes!(rules::show_rule, rules::put_rule, rules::delete_rule))
        .routes(routes!(rules::explain_message))
        .routes(routes!(receipts::take_receipt))
        .routes(routes!(whatsapp::whatsapp_handshake, whatsapp::whatsapp_callback))
        .routes(routes!(status::show_status))
        .routes(routes!(status::health))
}

/// The OpenAPI 3.1 document that `/openapi.json` serves.
pub fn openapi() -> OpenApi {
    document::complete(routes().into_openapi())
}

pub fn router(engine: Arc<Engine>) -> Router {
    let router: Router<_> = routes().into();
    router
        .route("/healthz", get(status::health))
        .route("/openapi.json", get(async || Json(openapi())))
        .with_state(engine)
}
