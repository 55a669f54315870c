//! Where the console runs. On an operator's own machine, whoever reads the terminal may enter by a link that works once.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use axum::extract::State;
use doorstep_core::{
    admin::{Front, Principal, keys::SESSION_LENGTH},
    domain::{ids, role::Role, time::Time},
    flow::Instance,
};

use super::links::SIGN_IN;

/// Where the router runs, which decides how people sign in to its console.
pub enum Hosting {
    /// On an operator's machine: by a one-time link or a key, and only under a loopback name or an address.
    Local(Arc<Local>),
    /// On any number of instances behind HTTPS: by a key.
    FunctionUrl,
}

pub struct Console {
    pub instance: Arc<Instance>,
    pub hosting: Hosting,
}

pub type Shared = State<Arc<Console>>;

impl Console {
    pub fn local(&self) -> Option<&Local> {
        match &self.hosting {
            Hosting::Local(local) => Some(local),
            Hosting::FunctionUrl => None,
        }
    }
}

pub struct Local {
    address: SocketAddr,
    /// Which stack or data directory this is, for the top of each page.
    pub(super) label: String,
    operator: Principal,
    announce: Box<dyn Fn(&str) + Send + Sync>,
    secrets: Mutex<Secrets>,
}

struct Secrets {
    token: String,
    /// When each session ends, by its digest.
    sessions: BTreeMap<String, Time>,
}

// Digests are what is compared, so the time that it takes tells nothing of a secret.
fn digest(secret: &str) -> String {
    ids::hash(&[secret], 32)
}

fn new_secret(instance: &Instance) -> String {
    hex::encode(instance.random::<24>())
}

impl Local {
    /// A link signs in `operator`, for the `tenant` of that id or for all. Once it is used, `announce` is given the next one.
    pub fn new(
        instance: &Instance,
        mut address: SocketAddr,
        label: String,
        operator: String,
        tenant: Option<String>,
        announce: impl Fn(&str) + Send + Sync + 'static,
    ) -> Arc<Self> {
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let secrets = Mutex::new(Secrets { token: new_secret(instance), sessions: BTreeMap::new() });
        let role = if tenant.is_some() { Role::Tenant } else { Role::Admin };
        let operator = Principal::new(role, tenant.as_deref(), false, operator, Front::Console);
        Arc::new(Self { address, label, operator, announce: Box::new(announce), secrets })
    }

    /// The link that works now.
    pub fn link(&self) -> String {
        format!("http://{}{SIGN_IN}?token={}", self.address, self.secrets().token)
    }

    /// Browsers do not keep cookies apart by port, so two consoles on one machine need two names.
    pub(super) fn cookie_name(&self) -> String {
        format!("doorstep-{}", self.address.port())
    }

    /// Spends the link's token for a session.
    pub(super) fn redeem(&self, instance: &Instance, token: &str) -> Option<String> {
        let (mut secrets, session, now) = (self.secrets(), new_secret(instance), instance.now());
        if digest(token) != digest(&secrets.token) {
            return None;
        }
        secrets.token = new_secret(instance);
        secrets.sessions.retain(|_, ends| now < *ends);
        secrets.sessions.insert(digest(&session), now + SESSION_LENGTH);
        drop(secrets);
        (self.announce)(&self.link());
        Some(session)
    }

    pub(super) fn holder(&self, session: &str, now: Time) -> Option<Principal> {
        self.secrets().sessions.get(&digest(session)).filter(|ends| now < **ends).map(|_| self.operator.clone())
    }

    pub(super) fn end(&self, session: &str) {
        self.secrets().sessions.remove(&digest(session));
    }

    fn secrets(&self) -> MutexGuard<'_, Secrets> {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
