//! How a request leaves: straight to an address that passed the guard, or through the deployment's proxy. A name is
//! resolved once for a connection, so one that changes its answer after the check gains nothing.

use std::{
    io,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use doorstep_core::{
    Error, Result,
    domain::settings::{Variables, variable},
};
use reqwest::{
    Proxy,
    dns::{Addrs, Name, Resolve, Resolving},
};
use socket2::{Domain, Socket, Type};
use tokio::{task::spawn_blocking, time::timeout};

use super::{EndpointUrl, NoAnswer, Transport};
use crate::{
    descriptors::shortage,
    guard::{self, DefaultTargets, Guard},
};

const PROXY: &str = "DOORSTEP_EGRESS_PROXY";
/// A network that has a proxy may have no resolver for outside names.
const SCREENING_TIME: Duration = Duration::from_secs(1);

/// Turns a host name into addresses.
#[async_trait]
pub trait Resolver: Send + Sync {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

pub struct SystemResolver;

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let name = name.to_string();
        spawn_blocking(move || look_up(&name)).await?
    }
}

fn look_up(name: &str) -> io::Result<Vec<IpAddr>> {
    match (name, 0).to_socket_addrs() {
        Ok(found) => Ok(found.map(|address| address.ip()).collect()),
        // A resolver that could open no file and no socket may say only that it found nothing, so see if we can.
        Err(error) => Err(Socket::new(Domain::IPV4, Type::DGRAM, None)
            .err()
            .filter(|own| shortage(own).is_some())
            .unwrap_or(error)),
    }
}

pub struct Route {
    pub guard: Guard,
    resolver: Arc<dyn Resolver>,
    proxy: Option<Proxy>,
}

impl Route {
    pub fn new(variables: Variables, default_targets: DefaultTargets, resolver: Arc<dyn Resolver>) -> Result<Self> {
        let guard = Guard::new(variable(variables, guard::VARIABLE).as_deref(), default_targets)?;
        // The URL may hold a password, so no error quotes it.
        let proxy = variable(variables, PROXY).map(|url| {
            let target = EndpointUrl::parse(&url).map_err(|cause| Error::invalid(format!("{PROXY} {cause}")))?;
            Proxy::all(target.url().clone()).map_err(|_| Error::invalid(format!("{PROXY} is not a proxy's URL")))
        });
        Ok(Self { guard, resolver, proxy: proxy.transpose()? })
    }

    pub fn proxy_for(&self, transport: &Transport) -> Option<&Proxy> {
        self.proxy.as_ref().filter(|_| !transport.trusted)
    }

    /// The proxy chooses among a name's addresses, so each must pass. A name that does not resolve here is left to it.
    pub async fn screen(&self, name: &str) -> Result<(), NoAnswer> {
        let Ok(Ok(addresses)) = timeout(SCREENING_TIME, self.resolver.resolve(name)).await else { return Ok(()) };
        addresses.into_iter().try_for_each(|one| self.guard.check_address(Some(name), one)).map_err(NoAnswer::Refused)
    }
}

#[derive(Clone)]
pub struct Lookup {
    pub route: Arc<Route>,
    pub guarded: bool,
    /// Of each family.
    pub most_addresses: usize,
}

impl Lookup {
    /// At least one address, each allowed.
    async fn addresses(&self, name: &str) -> Result<Vec<IpAddr>, NoAnswer> {
        let mut addresses = match self.route.resolver.resolve(name).await.map_err(|error| shortage(&error)) {
            Err(Some(what)) => return Err(NoAnswer::Local(what)),
            found => found.unwrap_or_default(),
        };
        let (mut refusal, mut taken) = (None, [0; 2]);
        if self.guarded {
            addresses.retain(|one| {
                self.route.guard.check_address(Some(name), *one).map_err(|why| refusal = Some(why)).is_ok()
            });
        }
        addresses.retain(|one| {
            let of_family = &mut taken[usize::from(one.is_ipv6())];
            *of_family += 1;
            *of_family <= self.most_addresses
        });
        if addresses.is_empty() {
            return Err(refusal.map_or_else(|| NoAnswer::Transport("name does not resolve".into()), NoAnswer::Refused));
        }
        Ok(addresses)
    }
}

impl Resolve for Lookup {
    fn resolve(&self, name: Name) -> Resolving {
        let lookup = self.clone();
        Box::pin(async move {
            let addresses = lookup.addresses(name.as_str()).await?;
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}
