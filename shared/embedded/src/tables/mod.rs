//! DynamoDB on a SQLite file. The SDK's requests go to dynoxide as function calls, not over a port: a port would let
//! any local program or web page read the channels' secrets.

mod rows;
mod shortcut;
mod transaction;
mod turns;
mod usage;
mod worker;

use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use aws_sdk_dynamodb::config::{BehaviorVersion, Region, StalledStreamProtectionConfig, retry::RetryConfig};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
};
use doorstep_aws::dynamo::{Store, Tables, schema};
use doorstep_core::{Error, Result};
use dynoxide::{Database, DynoxideError, storage::Storage};
use serde_json::{Value, json};

pub use self::usage::Usage;
pub(crate) use self::worker::Edition;
use self::worker::{Worker, parse};
use crate::{health::LastFailure, space};

const CONFIG: &str = "config";
const DELIVERIES: &str = "deliveries";

#[derive(Clone)]
pub struct LocalTables {
    /// A second connection, so that expiry does not queue with the requests.
    database: Database,
    worker: Arc<Worker>,
    indexes: Arc<[rows::Index]>,
    usage: Arc<Mutex<Option<Usage>>>,
    pub(crate) last_failure: LastFailure,
}

fn names() -> Tables {
    Tables { deliveries: DELIVERIES.into(), activities: "activities".into(), config: CONFIG.into() }
}

impl LocalTables {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
            space::make_shrinkable(path)?;
            let (database, storage) = (create(path)?, Storage::new(&path.to_string_lossy())?);
            Ok(Self {
                database,
                indexes: rows::indexes(&storage)?.into(),
                worker: Worker::start(storage)?.into(),
                usage: Arc::default(),
                last_failure: LastFailure::default(),
            })
        };
        open().map_err(|error| Error::machinery(format!("open {}", path.display()), error))
    }

    pub fn store(&self) -> Store {
        let connector = SharedHttpConnector::new(self.clone());
        let config = aws_sdk_dynamodb::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::from_static("local"))
            // Nothing would check a signature.
            .allow_no_auth()
            .endpoint_url("http://embedded.invalid")
            .retry_config(RetryConfig::standard())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .http_client(http_client_fn(move |_, _| connector.clone()));
        Store::configured(config, names())
    }

    /// The same, with the busiest calls made directly.
    pub(crate) fn direct_store(&self) -> Store {
        self.store().with_shortcut(Arc::new(self.clone()))
    }

    /// What has been used since the last call. Counting starts with the first call.
    pub fn take_usage(&self) -> Usage {
        self.usage().replace(Usage::new()).unwrap_or_default()
    }

    fn usage(&self) -> MutexGuard<'_, Option<Usage>> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn edition(&self) -> Result<Edition> {
        let edition = self.worker.edition().await.inspect_err(|error| self.last_failure.note(error));
        edition.map_err(|error| Error::machinery("read the configuration table", error))
    }

    pub(crate) async fn delete_expired(&self) -> Result<()> {
        const DOING: &str = "delete expired items";
        let database = self.database.clone();
        let swept = tokio::task::spawn_blocking(move || database.sweep_ttl()).await;
        swept.map_err(|error| Error::machinery(DOING, error))?.map(drop).map_err(|error| Error::machinery(DOING, error))
    }

    /// DynamoDB's HTTP status and body for one request. A write is answered only once it is on disk.
    pub async fn respond(&self, operation: &str, body: Vec<u8>) -> (u16, Vec<u8>) {
        let answer = self.perform(operation, body).await;
        answer.as_ref().err().filter(|error| error.status_code() >= 500).inspect(|error| self.last_failure.note(error));
        answer.map_or_else(|error| (error.status_code(), error.to_json().into_bytes()), |body| (200, body))
    }

    async fn perform(&self, operation: &str, body: Vec<u8>) -> dynoxide::Result<Vec<u8>> {
        if self.usage().is_none() {
            return self.worker.call(operation, body).await;
        }
        let (answer, used) = usage::measure(parse(&body)?, |body| self.worker.call(operation, body)).await;
        let mut usage = self.usage();
        let (calls, units) = usage.get_or_insert_default().entry(operation.into()).or_default();
        (*calls, *units) = (*calls + 1, *units + used);
        answer
    }
}

fn create(path: &Path) -> dynoxide::Result<Database> {
    let database = Database::new(&path.to_string_lossy())?;
    for request in schema::create_requests(&names()) {
        let table = json!({"TableName": request["TableName"]});
        let expires = || -> dynoxide::Result<bool> {
            let described = json!(database.describe_time_to_live(parse(table.to_string().as_bytes())?)?);
            Ok(described["TimeToLiveDescription"]["TimeToLiveStatus"] == "ENABLED")
        };
        if expires().unwrap_or(false) {
            add_indexes(&database, &request)?;
            continue;
        }
        // Another process may be doing the same, so what counts is the result and not who got there.
        match database.create_table(parse(request.to_string().as_bytes())?) {
            Ok(_) | Err(DynoxideError::ResourceInUseException(_)) => {}
            Err(error) => return Err(error),
        }
        let ttl = json!({"TableName": table["TableName"], "TimeToLiveSpecification": {"AttributeName": schema::TTL_ATTRIBUTE, "Enabled": true}});
        if let Err(error) = database.update_time_to_live(parse(ttl.to_string().as_bytes())?)
            && !expires()?
        {
            return Err(error);
        }
    }
    Ok(database)
}

/// Gives a table of an earlier release the indexes that it lacks.
fn add_indexes(database: &Database, wanted: &Value) -> dynoxide::Result<()> {
    // Every command comes through here, and dynoxide's DescribeTable would read each entry of each index.
    let has = |index: &Value| -> dynoxide::Result<bool> {
        let table = database.get_table_metadata(wanted["TableName"].as_str().unwrap_or_default())?;
        Ok(rows::defined(table)?.iter().any(|other| index["IndexName"] == other.index_name))
    };
    for index in wanted["GlobalSecondaryIndexes"].as_array().into_iter().flatten() {
        let update = json!({
            "TableName": wanted["TableName"],
            "AttributeDefinitions": wanted["AttributeDefinitions"],
            "GlobalSecondaryIndexUpdates": [{"Create": index}],
        });
        if !has(index)?
            && let Err(error) = database.update_table(parse(update.to_string().as_bytes())?)
            && !has(index)?
        {
            return Err(error);
        }
    }
    Ok(())
}

impl HttpConnector for LocalTables {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let tables = self.clone();
        HttpConnectorFuture::new(async move {
            let target = request.headers().get("x-amz-target").unwrap_or_default();
            let operation = target.rsplit('.').next().unwrap_or_default();
            let (status, body) = tables.respond(operation, request.body().bytes().unwrap_or_default().into()).await;
            Ok(HttpResponse::new(status.try_into().expect("dynoxide answers with an HTTP status"), body.into()))
        })
    }
}

impl fmt::Debug for LocalTables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LocalTables")
    }
}
