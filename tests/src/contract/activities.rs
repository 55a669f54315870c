//! The contract of [`Activities`].

use doorstep_core::{
    domain::time::Time,
    store::{
        origin::{ErasureTarget, Origin, Subject},
        ports::Activities,
    },
};

const AHEAD: Time = Time(4_000_000_000_000);

pub async fn a_text_comes_back_whole(store: &dyn Activities) {
    // The large one is more than an item holds, with characters that straddle wherever it is cut.
    for (key, text) in
        [("acme/small", "{\"n\": 1.10}".to_string()), ("acme/large", format!("a{}", "😀".repeat(262_143)))]
    {
        store.keep(key, &text, AHEAD, None).await.unwrap();
        store.keep(key, &text, AHEAD, None).await.unwrap();
        assert!(store.extend(key, text.len(), Time(AHEAD.0 + 5000)).await.unwrap());
        assert!(store.get(key, text.len()).await.unwrap().as_ref() == Some(&text), "{key}");
        assert!(store.get(key, text.len() + 1).await.unwrap().is_none(), "a part of a text is not the text");
    }
}

pub async fn a_missing_text_cannot_be_extended(store: &dyn Activities) {
    assert!(!store.extend("acme/missing", 2, AHEAD).await.unwrap());
    assert_eq!(store.get("acme/missing", 2).await.unwrap(), None);
}

/// DynamoDB deletes late, so there this shows only that an earlier expiry is neither an error nor a miss.
pub async fn an_expiry_is_never_lowered(store: &dyn Activities) {
    store.keep("acme/a", "{}", AHEAD, None).await.unwrap();
    store.keep("acme/a", "{}", Time(1000), None).await.unwrap();
    assert!(store.extend("acme/a", 2, Time(1000)).await.unwrap());
    assert_eq!(store.get("acme/a", 2).await.unwrap().as_deref(), Some("{}"));
}

pub async fn a_repeat_does_not_hide_a_text_from_an_erasure_but_a_later_message_does(store: &dyn Activities) {
    let origin = |message, since| Origin::new("initech", message, &[], Time(since));
    for (key, again) in [("initech/repeated", "first"), ("initech/shared", "second")] {
        store.keep(key, "{}", AHEAD, Some(&origin("first", 10_000))).await.unwrap();
        store.keep(key, "{}", Time(AHEAD.0 + 5000), Some(&origin(again, 30_000))).await.unwrap();
    }
    let (target, mut cursor) =
        (ErasureTarget { tenant: "initech".into(), uid: None, subject: Subject::All, until: Time(20_000) }, None);
    while let (_, Some(next)) = store.purge(&target, cursor.as_deref()).await.unwrap() {
        cursor = Some(next);
    }
    assert_eq!(store.get("initech/repeated", 2).await.unwrap(), None);
    // No record names it.
    assert_eq!(store.get("initech/shared", 2).await.unwrap().is_some(), !store.purges_unused());
}
