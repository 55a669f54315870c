//! Letting in whoever has a link. No other site can send one of their forms, since the link is in its URL.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Response},
};
use doorstep_core::{
    admin::{Right, portal},
    flow::Instance,
};

use super::frame;
use crate::{html::Visitor, problem::Problem};

const ENDED: &str = "this link has expired, or is not complete. Go back to where you found it for a new one";

pub async fn admit(State(instance): State<Arc<Instance>>, request: Request, next: Next) -> Response {
    let token = request.uri().path().split('/').nth(2).unwrap_or_default().to_string();
    let checked = portal::check(&instance, &token).await.map_err(Problem::from);
    let who = match checked.and_then(|who| who.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, ENDED))) {
        Ok(who) => who,
        Err(problem) => return frame::problem_as_page(&instance, None, problem.into_response()),
    };
    let guest = Visitor::new(who, instance.clone(), token, request.uri().clone()).await;
    let vet = |guest: &Visitor| match guest.who.require(Right::ChangeEndpoints) {
        Ok(()) => Ok(None),
        Err(error) => Err(Problem::from(error).into_response().into()),
    };
    let response = guest.clone().serve(request, next, vet).await.into_response();
    frame::problem_as_page(&instance, Some(&guest), response)
}
