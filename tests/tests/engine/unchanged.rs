//! The embedded runtime remembers keys and channels, and must still see every change at once.

use doorstep_core::{
    admin::{Front, Principal, keys},
    domain::role::Role,
};
use doorstep_embedded::Runtime;

#[tokio::test]
async fn a_key_is_read_once_until_any_process_revokes_it() {
    let dir = tempfile::tempdir().unwrap();
    let open = async || Runtime::open(dir.path(), &|_| None, Default::default()).await.unwrap();
    let (serving, other) = (open().await, open().await);
    let admin = &Principal::new(Role::Admin, None, false, "a test", Front::Cli);
    for revoking in [&serving, &other] {
        let key = keys::create(admin, &other.engine, Default::default()).await.unwrap().key;
        serving.tables.take_usage();
        for _ in 0..3 {
            assert!(keys::check(&serving.engine, &key, Front::Api).await.unwrap().is_some());
        }
        assert_eq!(serving.tables.take_usage()["GetItem"].0, 1);
        keys::revoke(admin, &revoking.engine, &key).await.unwrap();
        assert!(keys::check(&serving.engine, &key, Front::Api).await.unwrap().is_none());
    }
}
