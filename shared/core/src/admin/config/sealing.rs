//! Whether the stored channels are encrypted as the deployment says.

use crate::{
    Result,
    admin::principal::{Principal, Right},
    flow::Instance,
};

pub struct Sealing {
    pub has_key: bool,
    /// The channels that [`seal`](crate::admin::channels::seal) would store anew.
    pub stale: usize,
}

pub async fn sealing(who: &Principal, instance: &Instance) -> Result<Sealing> {
    who.require(Right::Host)?;
    let store = &instance.ports.config;
    Ok(Sealing { has_key: store.sealing_key().is_some(), stale: store.stale_channels().await?.len() })
}
