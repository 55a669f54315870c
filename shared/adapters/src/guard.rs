//! The address guard: which hosts a channel may reach. It is a pure function of a name or an address. The HTTP client
//! asks it about each address that a name resolves to, and dials only those that passed.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use doorstep_core::{Error, Result, domain::text::one_line};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use url::Host;

pub const VARIABLE: &str = "DOORSTEP_ALLOWED_TARGETS";

/// What is allowed while `DOORSTEP_ALLOWED_TARGETS` is unset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DefaultTargets {
    Public,
    /// Loopback as well as public addresses.
    Loopback,
}

/// Public addresses, and the ranges and names that the deployment adds.
#[derive(Debug, Clone, Default)]
pub struct Guard {
    ranges: Vec<IpNet>,
    /// An entry that starts with a dot stands for every name that ends in it.
    names: Vec<String>,
}

impl Guard {
    /// `allowed` is the value of `DOORSTEP_ALLOWED_TARGETS`, which takes the place of `default`.
    pub fn new(allowed: Option<&str>, default: DefaultTargets) -> Result<Self> {
        let allowed = allowed.unwrap_or(if default == DefaultTargets::Loopback { "127.0.0.0/8 ::1" } else { "" });
        let mut guard = Self::default();
        for entry in allowed.split(|c: char| c == ',' || c.is_whitespace()).filter(|entry| !entry.is_empty()) {
            guard.allow(entry).ok_or_else(|| {
                let forms = "a host name, *.domain, an address or a CIDR range, with no scheme or port";
                Error::invalid(format!("{VARIABLE}: `{}` is not {forms}", one_line(entry, 80)))
            })?;
        }
        Ok(guard)
    }

    fn allow(&mut self, entry: &str) -> Option<()> {
        if let Ok(range) = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
            self.ranges.push(range);
            return Some(());
        }
        let (dot, host) = entry.strip_prefix("*.").map_or(("", entry), |domain| (".", domain));
        match Host::parse(host).ok()? {
            Host::Domain(name) if !name.contains('*') => {
                self.names.push(format!("{dot}{}", name.trim_end_matches('.')));
            }
            Host::Ipv6(address) if dot.is_empty() => self.ranges.push(IpAddr::V6(address).into()),
            // `10.1` is an address to a URL, but here it is more likely a range written short.
            _ => return None,
        }
        Some(())
    }

    /// Judges what can be judged without a lookup: an address in any spelling that URLs allow, and `localhost`.
    pub fn check_host(&self, host: &Host<&str>) -> Result<(), String> {
        match *host {
            Host::Ipv4(address) => self.check_address(None, address.into()),
            Host::Ipv6(address) => self.check_address(None, address.into()),
            Host::Domain(name) if name.trim_end_matches('.').rsplit('.').next() == Some("localhost") => {
                let check = |address| self.check_address(Some(name), address);
                check(Ipv6Addr::LOCALHOST.into()).or_else(|_| check(Ipv4Addr::LOCALHOST.into()))
            }
            Host::Domain(_) => Ok(()),
        }
    }

    /// Whether `address` may be dialled. `name` is the host name that resolved to it, in lower case.
    pub fn check_address(&self, name: Option<&str>, address: IpAddr) -> Result<(), String> {
        let plain = address.to_canonical();
        let Some(kind) = non_public(plain) else { return Ok(()) };
        let listed = self.ranges.iter().any(|range| range.contains(&plain) || range.contains(&address));
        if listed || name.is_some_and(|name| self.lists(name.trim_end_matches('.'))) {
            return Ok(());
        }
        // What a name resolves to is left out: tenants read these errors, and could map the network with them.
        let subject = name.map_or_else(|| format!("{address} is"), |name| format!("{name} resolves to"));
        Err(format!(
            "{subject} a {kind} address, which is not allowed: add it to {VARIABLE} (on a stack, AllowedTargets)"
        ))
    }

    fn lists(&self, name: &str) -> bool {
        self.names.iter().any(|entry| entry == name || entry.starts_with('.') && name.ends_with(entry))
    }
}

const fn v4(a: u8, b: u8, c: u8, length: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), length)
}

const fn v6(a: u16, b: u16, length: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), length)
}

/// From IANA's registries of special-purpose addresses.
const SPECIAL_V4: [(Ipv4Net, &str); 15] = [
    (v4(0, 0, 0, 8), "reserved"),
    (v4(10, 0, 0, 8), "private"),
    (v4(100, 64, 0, 10), "private"),
    (v4(127, 0, 0, 8), "loopback"),
    (v4(169, 254, 0, 16), "link-local"),
    (v4(172, 16, 0, 12), "private"),
    (v4(192, 0, 0, 24), "reserved"),
    (v4(192, 0, 2, 24), "reserved"),
    (v4(192, 88, 99, 24), "reserved"),
    (v4(192, 168, 0, 16), "private"),
    (v4(198, 18, 0, 15), "reserved"),
    (v4(198, 51, 100, 24), "reserved"),
    (v4(203, 0, 113, 24), "reserved"),
    (v4(224, 0, 0, 4), "multicast"),
    (v4(240, 0, 0, 4), "reserved"),
];

const SPECIAL_V6: [(Ipv6Net, &str); 6] = [
    // This one holds Teredo.
    (v6(0x2001, 0, 23), "reserved"),
    (v6(0x2001, 0xdb8, 32), "reserved"),
    (v6(0x3fff, 0, 20), "reserved"),
    (v6(0xfc00, 0, 7), "private"),
    (v6(0xfe80, 0, 10), "link-local"),
    (v6(0xff00, 0, 8), "multicast"),
];

const GLOBAL_UNICAST: Ipv6Net = v6(0x2000, 0, 3);

/// What kind of address this is, unless it is public.
fn non_public(address: IpAddr) -> Option<&'static str> {
    let address = match address {
        IpAddr::V4(address) => return SPECIAL_V4.iter().find(|(net, _)| net.contains(&address)).map(|(_, kind)| *kind),
        IpAddr::V6(address) => address,
    };
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 1] => Some("loopback"),
        // NAT64 and 6to4 lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            non_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => {
            let special = SPECIAL_V6.iter().find(|(net, _)| net.contains(&address)).map(|(_, kind)| *kind);
            special.or((!GLOBAL_UNICAST.contains(&address)).then_some("reserved"))
        }
    }
}
