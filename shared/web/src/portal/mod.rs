//! The portal, where a tenant's own people look after their endpoints. It speaks of endpoints, events and attempts, and
//! shows nothing of queues, rules, scripts or other tenants.

mod actions;
mod endpoint;
mod endpoint_form;
mod events;
mod frame;
mod guest;
mod words;

use std::sync::Arc;

use axum::{
    Router,
    middleware::{from_fn_with_state, map_response_with_state},
    routing::{any, get},
};
use doorstep_core::flow::Instance;

use crate::problem::Problem;

pub fn router(instance: Arc<Instance>) -> Router {
    Router::new()
        .route("/portal/{token}", get(endpoint::list))
        .route("/portal/{token}/event-types", get(events::catalog))
        .route("/portal/{token}/new", get(endpoint_form::new).post(endpoint_form::create))
        .route("/portal/{token}/endpoints/{id}", get(endpoint::page).post(actions::act))
        .route("/portal/{token}/endpoints/{id}/edit", get(endpoint_form::edit).post(endpoint_form::save))
        .route("/portal/{token}/events/{id}", get(events::page).post(events::resend))
        .route("/portal/{token}/{*unknown}", any(async || Problem::not_found("there is no such page")))
        .route_layer(from_fn_with_state(instance.clone(), guest::admit))
        .route("/portal/assets/{name}", get(frame::asset))
        .route_layer(map_response_with_state(instance.clone(), frame::allow_framing))
        .with_state(instance)
}
