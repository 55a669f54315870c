//! Opens connections. A name is resolved once, and only addresses that passed the guard are dialled, so a name that
//! changes its answer between the check and the connection gains nothing.

use std::{
    io,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use futures_util::future::select_ok;
use socket2::{Domain, Socket, Type};
use tokio::{
    net::TcpStream,
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};
use url::Host;

use super::{Failure, Target, stream::Stream, tls::Tls};
use crate::{descriptors::shortage, guard::Guard};

/// The head start of a name's first address, as RFC 8305 advises.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long a silent address is given while others wait their turn.
const TURN: Duration = Duration::from_secs(2);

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

pub struct Dialler {
    pub guard: Guard,
    pub resolver: Arc<dyn Resolver>,
    pub tls: Tls,
}

impl Dialler {
    pub async fn dial(&self, target: &Target) -> Result<Stream, Failure> {
        let addresses = self.addresses(target).await?;
        // An address that we could not even try may be the one that works, whatever the others answered.
        let short_of = OnceLock::new();
        let (tcp, round_trip) = connect(&addresses, target.port(), &short_of)
            .await
            .map_err(|error| short_of.get().map_or_else(|| Failure::from(&error), |what| Failure::Local(what)))?;
        if !target.is_tls() {
            return Ok(Stream::plain(tcp, round_trip));
        }
        Ok(Stream::tls(self.tls.handshake(target.host(), tcp).await?, round_trip))
    }

    /// At least one address, each allowed.
    async fn addresses(&self, target: &Target) -> Result<Vec<IpAddr>, Failure> {
        let (name, mut addresses) = match target.host() {
            Host::Ipv4(address) => (None, vec![address.into()]),
            Host::Ipv6(address) => (None, vec![IpAddr::V6(address).to_canonical()]),
            Host::Domain(name) => match self.resolver.resolve(name).await.map_err(|error| shortage(&error)) {
                Err(Some(what)) => return Err(Failure::Local(what)),
                found => (Some(name), found.unwrap_or_default()),
            },
        };
        let mut failure = None;
        addresses.retain(|address| self.guard.check_address(name, *address).map_err(|why| failure = Some(why)).is_ok());
        if addresses.is_empty() {
            return Err(failure.map_or_else(|| Failure::Transport("name does not resolve".into()), Failure::Refused));
        }
        Ok(addresses)
    }
}

/// Races two lanes of addresses, one for each family if there are both, so that a dead address does not use up the
/// timeout and a request never holds more than two sockets.
async fn connect(
    addresses: &[IpAddr],
    port: u16,
    short_of: &OnceLock<&'static str>,
) -> io::Result<(TcpStream, Duration)> {
    let (mut first, mut second): (Vec<_>, Vec<_>) =
        addresses.iter().partition(|address| address.is_ipv4() == addresses[0].is_ipv4());
    if second.is_empty() {
        second = first.split_off(first.len().div_ceil(2));
    }
    let mut leader = Box::pin(lane(first, port, short_of));
    if second.is_empty() {
        return leader.await;
    }
    tokio::select! {
        led = &mut leader => match led {
            Ok(connected) => Ok(connected),
            // That one family has no route says less than what the other one met.
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => lane(second, port, short_of).await.or(Err(error)),
            Err(_) => lane(second, port, short_of).await,
        },
        () = sleep(HEAD_START) => select_ok([leader, Box::pin(lane(second, port, short_of))]).await.map(|(winner, _)| winner),
    }
}

/// Tries each address in turn. With the connection comes the time that it took, which is one round trip.
async fn lane(
    addresses: Vec<IpAddr>,
    port: u16,
    short_of: &OnceLock<&'static str>,
) -> io::Result<(TcpStream, Duration)> {
    let one = async |address| {
        let started = Instant::now();
        let tcp = TcpStream::connect(SocketAddr::new(address, port)).await.inspect_err(|error| {
            if let Some(what) = shortage(error) {
                short_of.get_or_init(|| what);
            }
        })?;
        tcp.set_nodelay(true)?;
        Ok((tcp, started.elapsed()))
    };
    let (last, others) = addresses.split_last().ok_or(io::ErrorKind::HostUnreachable)?;
    for address in others {
        if let Ok(Ok(connected)) = timeout(TURN, one(*address)).await {
            return Ok(connected);
        }
    }
    one(*last).await
}
