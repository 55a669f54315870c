//! The canaries of `doorstep verify`, on the embedded runtime.

use std::time::Duration;

use doorstep_core::admin::canaries::{CANARY_CHECKS, Canaries};
use serde_json::json;

use crate::site::{Site, items};

#[tokio::test]
async fn every_canary_arrives_and_nothing_is_left() {
    let site = Site::start().await;
    let canaries = Canaries::new(&site.instance, Duration::from_secs(120));
    let findings = canaries.fly(&site.cli).await.unwrap();
    assert!(findings.len() == CANARY_CHECKS.len() && findings.iter().all(|it| it.passed), "{findings:?}");
    assert!(findings[2].detail.starts_with("sent at attempt 19"), "{findings:?}");
    canaries.clean_up().await.unwrap();
    let tables = rusqlite::Connection::open(site.dir.path().join("tables.sqlite")).unwrap();
    let left = "SELECT group_concat(item_json) FROM
        (SELECT item_json FROM deliveries UNION ALL SELECT item_json FROM config WHERE instr(item_json, 'verify'))";
    assert_eq!(tables.query_row(left, [], |row| row.get::<_, Option<String>>(0)).unwrap(), None);

    site.admin.post("/v1/channels", json!({"id": "free", "type": "canary"})).await.refuses(422, "not a type");
    assert!(items(&site.admin.get("/v1/channels").await.expect(200)).is_empty());
}
