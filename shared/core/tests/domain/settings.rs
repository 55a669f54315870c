//! A deployment's settings, and scopes.

use std::time::Duration;

use doorstep_core::domain::{scope::Scope, settings::Settings, time::DAY};

fn with(name: &str, value: &str) -> Result<Settings, String> {
    let variables = |asked: &str| Some(if asked == format!("DOORSTEP_{name}") { value.into() } else { " ".into() });
    Settings::default().with(&variables).map_err(|error| error.to_string())
}

#[test]
fn each_variable_sets_its_own_setting_and_an_empty_one_none() {
    let default = with("NOTHING", "").unwrap();
    assert_eq!((default.sent_retention, default.dead_retention, default.announce_sent), (DAY * 7, DAY * 30, false));
    assert_eq!(with("SENT_RETENTION_DAYS", " 2 ").unwrap().sent_retention, DAY * 2);
    assert_eq!(with("MAX_DELAY_SECONDS", "5").unwrap().max_delay, Duration::from_secs(5));
    assert_eq!(
        ["TRUE", "1", "false"].map(|word| with("ANNOUNCE_SENT", word).unwrap().announce_sent),
        [true, true, false]
    );
    for (name, wrong) in [("MAX_DELAY_SECONDS", "901"), ("ANNOUNCE_SENT", "yes"), ("RETRY_POLICY", r#"{"jitter": 2}"#)]
    {
        assert!(with(name, wrong).unwrap_err().contains(name));
    }
}

#[test]
fn a_tenants_scope_holds_that_tenant_alone() {
    let acme = Scope::from(Some("acme"));
    assert_eq!([acme.tenant(), Scope::from(None).tenant()], [Some("acme"), None]);
    assert_eq!(["acme", "other", ""].map(|tenant| acme.require(tenant).is_ok()), [true, false, false]);
    assert!(Scope::All.admits("") && Scope::All.require_all().is_ok() && acme.require_all().is_err());
    assert!(Scope::All.covers(acme) && !acme.covers(Scope::All));
}
