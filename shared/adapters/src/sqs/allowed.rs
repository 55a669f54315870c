//! Which queues channels may send to. A channel only picks among them: the region, and with it the host that gets our
//! signed request, comes from the deployment's list.

use doorstep_core::{
    Result,
    domain::settings::{Variables, variable},
};
use url::Url;
use wildmatch::WildMatch;

use crate::aws::allowed::{is_account, made_of, read_patterns};

const VARIABLE: &str = "DOORSTEP_ALLOWED_QUEUES";

/// A message on one of these could speak for any tenant, so no `*` opens them.
const OWN_QUEUES: [&str; 4] = [
    "DOORSTEP_INTAKE_QUEUE_URL",
    "DOORSTEP_RETRY_QUEUE_URL",
    "DOORSTEP_DEAD_LETTER_QUEUE_URL",
    "DOORSTEP_QUARANTINE_QUEUE_URL",
];

/// A queue as a URL or an ARN names it.
#[derive(Clone)]
pub struct Named {
    /// An emulator's URL may leave it out.
    region: Option<String>,
    account: String,
    name: String,
}

impl Named {
    pub fn from_arn(arn: &str) -> Option<Self> {
        Self::from_pattern(arn).filter(|queue| !queue.name.contains('*'))
    }

    fn from_pattern(arn: &str) -> Option<Self> {
        let ["arn", _, "sqs", region, account, name] = arn.split(':').collect::<Vec<_>>()[..] else { return None };
        Self::new(Some(region), account, name)
    }

    pub fn from_url(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok().filter(|url| url.username().is_empty() && url.password().is_none())?;
        let labels: Vec<_> = url.host_str()?.split('.').collect();
        let in_host = match labels[..] {
            ["queue", "amazonaws", "com"] => Some("us-east-1"),
            ["sqs" | "sqs-fips", region, ..] | [_, "sqs", region, ..] | [region, "queue", ..] => Some(region),
            _ => None,
        };
        let queue = match url.path().trim_matches('/').split('/').collect::<Vec<_>>()[..] {
            [account, name] => Self::new(in_host, account, name),
            // LocalStack's form.
            ["queue", region, account, name] => Self::new(Some(region), account, name),
            _ => None,
        };
        queue.filter(|queue| !queue.name.contains('*') && url.query().is_none())
    }

    fn new(region: Option<&str>, account: &str, name: &str) -> Option<Self> {
        let fits = |text: &str, marks: &[u8]| text.len() <= 80 && made_of(text, marks);
        let sound = is_account(account) && region.is_none_or(|region| fits(region, b"-")) && fits(name, b"-_.*");
        sound.then(|| Self { region: region.map(String::from), account: account.into(), name: name.into() })
    }

    /// Whether `self`, whose name may hold `*`, stands for `queue`.
    fn covers(&self, queue: &Named) -> bool {
        let region = self.region.is_none() || queue.region.is_none() || self.region == queue.region;
        region && self.account == queue.account && WildMatch::new(&self.name).matches(&queue.name)
    }
}

/// A queue that the list allows.
pub struct Queue<'a> {
    pub region: &'a str,
    pub url: String,
    pub fifo: bool,
}

pub struct AllowedQueues {
    patterns: Vec<Named>,
    own: Vec<Named>,
}

impl AllowedQueues {
    pub fn new(variables: Variables) -> Result<Self> {
        let patterns = read_patterns(variables, VARIABLE, "arn:aws:sqs:REGION:ACCOUNT:NAME", Named::from_pattern)?;
        let own = OWN_QUEUES.iter().filter_map(|name| Named::from_url(&variable(variables, name)?)).collect();
        Ok(Self { patterns, own })
    }

    pub fn admit(&self, queue: &Named) -> Result<Queue<'_>, String> {
        let Named { account, name, .. } = queue;
        let region =
            self.patterns.iter().find(|pattern| pattern.covers(queue)).and_then(|found| found.region.as_deref());
        let region = region.ok_or_else(|| format!("the queue {name} is not allowed: add its ARN to {VARIABLE}"))?;
        let placed = Named { region: Some(region.into()), ..queue.clone() };
        if self.own.iter().any(|own| own.covers(&placed)) {
            return Err(format!("the queue {name} is one of Doorstep's own, which no channel may send to"));
        }
        let url = format!("https://sqs.{region}.{}/{account}/{name}", crate::aws::domain(region));
        Ok(Queue { region, url, fifo: name.ends_with(".fifo") })
    }
}
