//! A key's rate, over several instances.

use std::{sync::Arc, time::Duration};

use doorstep_core::{domain::settings::Settings, flow::Instance, store::ports::Ports};
use doorstep_tests::stand_ins::StoppedClock;
use doorstep_web::Hosting;

use crate::site::{Client, Site};

#[tokio::test]
async fn instances_share_a_keys_rate_and_a_refusal_says_how_long_to_wait() {
    let site = Site::start().await;
    let (clock, key) = (Arc::new(StoppedClock::at(site.instance.now())), site.key(None, true).await);
    let instances = [(); 3].map(|()| {
        let ports = Ports { clock: clock.clone(), ..site.instance.ports.clone() };
        let instance = Instance::new(ports, Settings { api_key_rate: 4, ..Settings::default() }, Default::default());
        Client::new(instance.into(), Hosting::FunctionUrl).bearing(&key)
    });
    let admitted = async || {
        let mut count = 0;
        for instance in instances.iter().cycle().take(90) {
            count += u32::from(instance.get("/v1/rules").await.status == 200);
        }
        count
    };
    assert_eq!(admitted().await, 40, "a burst is ten seconds' worth");
    let refusal = instances[0].get("/v1/rules").await;
    refusal.refuses(429, "4 requests a second");
    instances[0].bearing(&site.key(None, true).await).get("/v1/rules").await.expect(200);

    clock.advance(Duration::from_secs(refusal.header("retry-after").parse().unwrap()));
    assert_eq!(admitted().await, 4, "refused requests use up nothing");
}
