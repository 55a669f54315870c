//! How a browser holds its session.
//!
//! Behind HTTPS it is a cookie. On an operator's machine a cookie cannot be enough: browsers send it to every port of
//! the host, so any other server there can get it. They do keep HTTP Basic credentials apart by port, with no script.
//! So there the cookie lacks the end of the session, and the browser is handed that as a password when it signs in.

use axum::http::{HeaderMap, HeaderName, header};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use doorstep_core::admin::{Principal, keys};

use super::hosting::{Console, Local};
use crate::problem::Result;

/// Every session ends in more hex digits than these, which are random or a seal.
const PASSWORD_DIGITS: usize = 32;
/// A link from the terminal does not know where its user was, so a cookie does.
pub const PLACE: &str = "-place";

fn cookie_name(console: &Console, suffix: &str) -> String {
    console.local().map_or_else(|| "__Host-doorstep".into(), Local::cookie_name) + suffix
}

/// Without a `suffix`, the session's.
pub fn set_cookie(console: &Console, suffix: &str, value: &str, seconds: u64) -> (HeaderName, String) {
    let scope = if console.local().is_some() { "Path=/console" } else { "Path=/; Secure" };
    let name = cookie_name(console, suffix);
    (header::SET_COOKIE, format!("{name}={value}; {scope}; HttpOnly; SameSite=Lax; Max-Age={seconds}"))
}

/// It reads bytes, because another program's cookie on this host may be in any encoding.
pub fn cookie<'a>(console: &Console, headers: &'a HeaderMap, suffix: &str) -> Option<&'a str> {
    let name = cookie_name(console, suffix);
    let mut cookies = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|b| *b == b';'));
    cookies.find_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(&name)?.strip_prefix('='))
}

/// A local session's cookie and its password.
pub fn split(session: &str) -> (&str, &str) {
    session.split_at(session.len() - PASSWORD_DIGITS)
}

pub fn password(headers: &HeaderMap) -> Option<String> {
    let pair = STANDARD.decode(headers.get(header::AUTHORIZATION)?.as_bytes().strip_prefix(b"Basic ")?).ok()?;
    Some(str::from_utf8(&pair).ok()?.split_once(':')?.1.into())
}

/// Who has signed in, and their whole session.
pub async fn recognise(console: &Console, headers: &HeaderMap) -> Result<Option<(Principal, String)>> {
    let Some(cookie) = cookie(console, headers, "") else { return Ok(None) };
    let session = format!("{cookie}{}", console.local().and(password(headers)).unwrap_or_default());
    let who = match console.local().and_then(|local| local.holder(&session, console.instance.now())) {
        Some(operator) => Some(operator),
        None => keys::check_session(&console.instance, &session).await?,
    };
    Ok(who.map(|who| (who, session)))
}
