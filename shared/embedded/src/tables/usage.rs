//! Counts what DynamoDB would bill for the requests that dynoxide answers.

use std::collections::BTreeMap;

use dynoxide::{DynoxideError, Item, Result, types};
use serde_json::{Map, Value};

/// Calls and capacity units by operation, such as `PutItem`. Index writes and failed conditions are included.
pub type Usage = BTreeMap<String, (u64, f64)>;

/// Performs the request with its capacity asked for. Gives the answer as if it had not been, and the units.
pub(super) async fn measure<F: Future<Output = Result<Vec<u8>>>>(
    mut request: Value,
    perform: impl FnOnce(Vec<u8>) -> F,
) -> (Result<Vec<u8>>, f64) {
    request["ReturnConsumedCapacity"] = "TOTAL".into();
    let answer = perform(request.to_string().into_bytes()).await;
    match &answer {
        Ok(answer) => {
            let mut answer: Map<String, Value> = serde_json::from_slice(answer).expect("an answer is an object");
            let units = answer.remove("ConsumedCapacity").and_then(|used| used["CapacityUnits"].as_f64());
            (Ok(Value::from(answer).to_string().into_bytes()), units.unwrap_or(0.0))
        }
        // dynoxide reports nothing here, but DynamoDB bills the larger of the stored item and the refused one.
        Err(DynoxideError::ConditionalCheckFailedException(_, stored)) => {
            let refused: Option<Item> = serde_json::from_value(request["Item"].take()).ok();
            let bytes = stored.iter().chain(&refused).map(types::item_size).fold(0, usize::max);
            (answer, types::write_capacity_units(bytes))
        }
        Err(_) => (answer, 0.0),
    }
}
