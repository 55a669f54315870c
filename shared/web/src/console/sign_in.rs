//! Signing in and out.

use axum::{
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use doorstep_core::admin::keys::{self, SESSION_LENGTH};
use maud::html;

use super::{
    forms::Form,
    hosting::{Console, Shared},
    layout, links,
    session::{self, PLACE, set_cookie},
};
use crate::{
    html::{Fields, Notice, notice, with_query},
    input::Body,
    problem::Result,
};

/// The guard has checked it.
fn host(headers: &HeaderMap) -> &str {
    headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default()
}

fn begin(console: &Console, headers: &HeaderMap, session: &str, next: &str) -> Response {
    let keep = |value| set_cookie(console, "", value, SESSION_LENGTH.as_secs());
    if console.local().is_none() {
        return ([keep(session)], Redirect::to(next)).into_response();
    }
    let (cookie, password) = session::split(session);
    let to = format!("//doorstep:{password}@{}{}", host(headers), with_query(links::ENTER, &[("next", next)]));
    (AppendHeaders([keep(cookie), set_cookie(console, PLACE, "", 0)]), Redirect::to(&to)).into_response()
}

/// A browser answers this challenge with the password in the URL, and from then on sends that with every page of the
/// console. No other page challenges, so nobody is asked to type one.
pub async fn enter(State(console): Shared, headers: HeaderMap, uri: Uri) -> Result<Response> {
    let fields = Fields::parse(uri.query().unwrap_or_default());
    let next = links::within_console(fields.get("next"));
    if session::recognise(&console, &headers).await?.is_some() {
        // A URL without its host would inherit the password.
        return Ok(Redirect::to(&format!("//{}{next}", host(&headers))).into_response());
    }
    let began = console.local().and(session::cookie(&console, &headers, ""));
    Ok((began.map(|_| [(header::WWW_AUTHENTICATE, "Basic realm=\"Doorstep\"")]), form(&console, next, None))
        .into_response())
}

pub async fn by_link(State(console): Shared, method: Method, headers: HeaderMap, uri: Uri) -> Result<Response> {
    let fields = Fields::parse(uri.query().unwrap_or_default());
    // A HEAD is something looking the link over, and must not spend it.
    let (Some(local), Some(token), Method::GET) = (console.local(), fields.get("token"), method) else {
        let refusal = fields.get("refused").map(|_| "That key is unknown or revoked.");
        let status = if refusal.is_some() { StatusCode::UNAUTHORIZED } else { StatusCode::OK };
        return Ok((status, form(&console, links::within_console(fields.get("next")), refusal)).into_response());
    };
    let place = session::cookie(&console, &headers, PLACE).and_then(|place| URL_SAFE_NO_PAD.decode(place).ok());
    let next = links::within_console(place.as_deref().and_then(|place| str::from_utf8(place).ok()));
    Ok(match local.redeem(&console.instance, token) {
        Some(session) => begin(&console, &headers, &session, next),
        // A refusal would make the browser forget its password.
        None if session::recognise(&console, &headers).await?.is_some() => Redirect::to(next).into_response(),
        None => form(&console, next, Some("That link has been used. The terminal shows a newer one.")),
    })
}

pub async fn by_key(State(console): Shared, headers: HeaderMap, body: Body) -> Result<Response> {
    let fields = Fields::parse(&body.0);
    let next = links::within_console(fields.get("next"));
    Ok(match keys::open_session(&console.instance, fields.get("key").unwrap_or_default().trim()).await? {
        Some(session) => begin(&console, &headers, &session, next),
        None => Redirect::to(&with_query(links::SIGN_IN, &[("refused", "key"), ("next", next)])).into_response(),
    })
}

/// It asks for no token, so that a tab from an earlier session can end this one. The guard keeps other sites out.
pub async fn sign_out(State(console): Shared, headers: HeaderMap) -> Result<Response> {
    if let Some((_, session)) = session::recognise(&console, &headers).await? {
        console.local().inspect(|local| local.end(&session));
        keys::end_session(&console.instance, &session).await?;
    }
    Ok(([set_cookie(&console, "", "", 0)], Redirect::to(links::SIGN_IN)).into_response())
}

pub fn form(console: &Console, next: &str, refusal: Option<&str>) -> Response {
    let body = html! {
        h1 { "Sign in" }
        @if next.ends_with(notice::SESSION_ENDED) { (Notice::session_ended()) }
        @if let Some(refusal) = refusal { p.notice.bad role="alert" { (refusal) } }
        @if console.local().is_some() {
            p { "Open the link that " code { "doorstep" } " printed in the terminal, or use a key." }
        }
        (Form::SignIn.tag("post", links::SIGN_IN, "stack", html! {
            input type="hidden" name="next" value=(next);
            label { "API key" input type="password" name="key" placeholder="dsk_…" autocomplete="current-password" required autofocus; }
            button.primary { "Sign in" }
        }))
        p.quiet { code { "doorstep keys create" } " makes one." }
    };
    let place = console.local().map(|_| [set_cookie(console, PLACE, &URL_SAFE_NO_PAD.encode(next), 600)]);
    (StatusCode::UNAUTHORIZED, place, layout::bare("Sign in", body)).into_response()
}
