//! The ports' contracts, on each implementation.

mod in_memory {
    macro_rules! run {
        ($name:ident, $port:ident) => {
            #[tokio::test(start_paused = true)]
            async fn $name() {
                use doorstep_tests::sim::{Setup, World};
                let world = World::new(Setup { workers: 0, ..Setup::default() });
                doorstep_tests::contract::$port::$name(&*world.engine.ports.$port).await;
            }
        };
    }

    doorstep_tests::contract!(run, all);
}

/// The DynamoDB store on dynoxide, and the queue in SQLite.
mod embedded {
    macro_rules! run {
        ($name:ident, $port:ident) => {
            #[tokio::test]
            async fn $name() {
                let dir = tempfile::tempdir().unwrap();
                let runtime =
                    doorstep_embedded::Runtime::open(dir.path(), &|_| None, Default::default()).await.unwrap();
                doorstep_tests::contract::$port::$name(&*runtime.engine.ports.$port).await;
            }
        };
    }

    doorstep_tests::contract!(run, all);
}

/// The embedded runtime writes records itself and purges what none names, which would hide a fault of the store that AWS uses.
mod dynamodb {
    macro_rules! run {
        ($name:ident, $port:ident) => {
            #[tokio::test]
            async fn $name() {
                let dir = tempfile::tempdir().unwrap();
                let tables = doorstep_embedded::LocalTables::open(&dir.path().join("tables.sqlite")).unwrap();
                doorstep_tests::contract::$port::$name(&tables.store()).await;
            }
        };
    }

    doorstep_tests::contract!(run, activities);
    doorstep_tests::contract!(run, deliveries);
}

mod localstack {
    use doorstep_aws::SqsQueues;
    use doorstep_core::store::ports::Queue;

    /// Four new queues on the LocalStack that `make test-localstack` has started.
    async fn fresh_queues() -> SqsQueues {
        let endpoint = std::env::var("AWS_ENDPOINT_URL").expect("run this through `make test-localstack`");
        let host = reqwest::Url::parse(&endpoint).unwrap().host_str().unwrap().to_string();
        assert!(["127.0.0.1", "localhost"].contains(&host.as_str()), "{endpoint} is not on this machine");
        let sdk = doorstep_aws::sdk_config().await;
        let (client, run, mut urls) = (aws_sdk_sqs::Client::new(&sdk), fastrand::u64(..), Vec::new());
        for queue in Queue::ALL {
            let create = client.create_queue().queue_name(format!("contract-{run}-{}", queue.name()));
            let created = create.attributes("MaximumMessageSize".into(), "1048576").send().await;
            urls.extend(created.unwrap().queue_url);
        }
        SqsQueues::new(&sdk, urls)
    }

    macro_rules! run {
        ($name:ident, $port:ident) => {
            #[tokio::test]
            #[ignore = "needs LocalStack"]
            async fn $name() {
                doorstep_tests::contract::$port::$name(&super::fresh_queues().await).await;
            }
        };
    }

    doorstep_tests::contract!(run, localstack_queues);
}
