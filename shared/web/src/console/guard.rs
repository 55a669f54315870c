//! Keeping other web pages out of the console, and letting in those who have signed in.

use std::net::IpAddr;

use axum::{
    extract::{FromRequest, Request, State},
    http::{HeaderMap, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};

use super::{
    forms,
    hosting::{Console, Shared},
    layout, links, session, sign_in,
};
use crate::{
    html::{Fields, Visitor},
    input::Body,
    problem::{Problem, Result},
};

pub async fn check(State(console): Shared, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let response = if console.local().is_some() && !text(headers, header::HOST.as_str()).is_some_and(cannot_be_rebound)
    {
        Problem::forbidden("this console answers only as localhost or by its address").into_response()
    } else if !request.method().is_safe() && from_elsewhere(headers) {
        Problem::forbidden("this form came from another site, and was not acted on").into_response()
    } else {
        next.run(request).await
    };
    layout::problem_as_page(None, response)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// DNS rebinding needs a name whose records someone else controls.
fn cannot_be_rebound(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        name.eq_ignore_ascii_case("localhost") || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}

/// A page on another loopback port is the same site, so `SameSite` lets its forms carry our cookie. The origin differs.
/// A request with neither header is no browser's, and still needs the form's token.
fn from_elsewhere(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, header::ORIGIN.as_str())) {
        (Some(site), _) => !["same-origin", "none"].contains(&site),
        (None, Some(origin)) => {
            origin.split_once("://").is_none_or(|(_, host)| Some(host) != text(headers, header::HOST.as_str()))
        }
        (None, None) => false,
    }
}

pub async fn admit(State(console): Shared, request: Request, next: Next) -> Result<Response> {
    let Some((who, session)) = session::recognise(&console, request.headers()).await? else {
        return Ok(turn_away(&console, request).await);
    };
    let mut visitor = Visitor::new(who, console.instance.clone(), session, request.uri().clone()).await;
    visitor.label = console.local().map(|local| local.label.clone());
    let response = visitor.clone().serve(request, next, forms::vet).await.into_response();
    Ok(layout::problem_as_page(Some(&visitor), response))
}

/// Asks someone with no session to sign in, and keeps their place.
async fn turn_away(console: &Console, request: Request) -> Response {
    let (uri, headers) = (request.uri(), request.headers());
    let wanted = uri.path_and_query().map_or(links::HOME, |wanted| wanted.as_str());
    // A browser sends its password only below this folder.
    if uri.path() == links::HOME && console.local().and(session::cookie(console, headers, "")).is_some() {
        return Redirect::to(&wanted.replacen(links::HOME, links::HOME_FOLDER, 1)).into_response();
    }
    if request.method().is_safe() {
        return sign_in::form(console, wanted, None);
    }
    let fields = Body::from_request(request, &()).await.map(|body| Fields::parse(&body.0));
    fields.ok().as_ref().and_then(forms::not_done).unwrap_or_else(|| sign_in::form(console, links::HOME, None))
}
