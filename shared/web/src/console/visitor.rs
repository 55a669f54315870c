//! Whoever is signed in, and the forms that they send. Each form carries a token that only their pages hold.

use axum::{
    Extension,
    extract::{FromRequest, Request, State},
    http::{HeaderMap, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use doorstep_core::{admin, ids, time::Time};
use maud::{Markup, html};

use super::{Console, Shared, layout, links, notice::Notice, sign_in};
use crate::{
    caller::Caller,
    input::Body,
    problem::{Problem, Result},
};

const TOKEN_FIELD: &str = "form_token";

#[derive(Clone)]
pub struct Visitor {
    pub caller: Caller,
    pub session: String,
    pub label: Option<String>,
    /// What the form that led here did.
    pub notice: Option<Notice>,
    pub now: Time,
}

pub type SignedIn = Extension<Visitor>;

impl Visitor {
    fn token(&self) -> String {
        ids::hash(&["form", &self.session], 16)
    }

    pub fn token_field(&self) -> Markup {
        html! { input type="hidden" name=(TOKEN_FIELD) value=(self.token()); }
    }

    pub fn may_write(&self) -> bool {
        !self.caller.read_only
    }
}

pub async fn admit(State(console): Shared, mut request: Request, next: Next) -> Response {
    let (caller, session) = match recognise(&console, request.headers()).await {
        Ok(Some(found)) => found,
        Ok(None) => {
            let wanted = request.uri().path_and_query().filter(|_| request.method().is_safe());
            return sign_in::form(&console, wanted.map_or(links::HOME, |wanted| wanted.as_str()), None);
        }
        Err(problem) => return problem.into_response(),
    };
    let notice =
        Fields::parse(request.uri().query().unwrap_or_default().as_bytes()).get("notice").and_then(Notice::parse);
    let label = console.local().map(|local| local.label.clone());
    let visitor = Visitor { caller, session, label, notice, now: console.engine.now() };
    request.extensions_mut().insert(visitor.clone());
    layout::problem_as_page(Some(&visitor), next.run(request).await)
}

async fn recognise(console: &Console, headers: &HeaderMap) -> Result<Option<(Caller, String)>> {
    // Bytes, because another program's cookie on this host may be in any encoding.
    let cookies = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|b| *b == b';'));
    let prefix = format!("{}=", sign_in::cookie_name(console));
    let ours = cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(&prefix)).next();
    let Some(session) = ours.map(String::from) else { return Ok(None) };
    let caller = match console.local().and_then(|local| local.caller(&session, console.engine.now())) {
        Some(operator) => Some(operator),
        None => admin::check_session(&console.engine, &session).await?.map(Caller::from),
    };
    Ok(caller.map(|caller| (caller, session)))
}

/// The fields of a form or a query.
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    /// `None` for an empty field too.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }
}

/// A form that came from one of this visitor's own pages.
pub struct Posted(pub Visitor, pub Fields);

impl<S: Send + Sync> FromRequest<S> for Posted {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let visitor: Visitor = request.extensions().get().cloned().expect("every form is posted behind `admit`");
        let fields = Fields::parse(&Body::from_request(request, state).await?.0);
        let digest = |token: &str| ids::hash(&[token], 32);
        if fields.get(TOKEN_FIELD).map(digest) != Some(digest(&visitor.token())) {
            return Err(Problem::forbidden("this form is not from this session: load the page again, and repeat it"));
        }
        Ok(Self(visitor, fields))
    }
}
