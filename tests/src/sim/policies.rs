//! The template's IAM policies, applied to every call that a function makes. LocalStack enforces none, so this is
//! where a call that real AWS would deny shows up.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::Value;

/// An action on a resource, for some kinds of document or for any.
struct Grant {
    action: String,
    resource: String,
    kinds: Option<Vec<String>>,
}

static GRANTS: LazyLock<BTreeMap<&str, Vec<Grant>>> = LazyLock::new(|| {
    let resources = &crate::template()["Resources"];
    let grants = |role: &str| {
        let role = &resources[role]["Properties"];
        // A conditional policy or statement is a list, and is passed over: a default stack must do without it.
        let managed = texts(&role["ManagedPolicyArns"]).into_iter().map(|name| &resources[name]["Properties"]);
        let policies = managed.chain(role["Policies"].as_array().into_iter().flatten());
        policies
            .filter_map(|policy| policy["PolicyDocument"]["Statement"].as_array())
            .flatten()
            .flat_map(read)
            .collect()
    };
    ["FirstAttemptRole", "RetryRole", "DeadLetterRole", "SweepRole"].map(|role| (role, grants(role))).into()
});

fn texts(one_or_many: &Value) -> Vec<String> {
    let all = one_or_many.as_array().map_or(std::slice::from_ref(one_or_many), Vec::as_slice);
    all.iter().filter_map(Value::as_str).map(Into::into).collect()
}

fn read(statement: &Value) -> Vec<Grant> {
    let kinds = statement.pointer("/Condition/ForAllValues:StringLike/dynamodb:LeadingKeys").map(texts);
    let mut grants = Vec::new();
    for action in texts(&statement["Action"]).into_iter().filter(|_| statement["Effect"] == "Allow") {
        let grant = |resource| Grant { action: action.clone(), resource, kinds: kinds.clone() };
        grants.extend(texts(&statement["Resource"]).into_iter().map(grant));
    }
    grants
}

/// Whether the role may make a call to a port, which stands for the request that `shared/aws` makes of it.
pub(super) fn allow(role: &str, call: &str, subject: &str) -> bool {
    let (action, resource, kind) = match (call, subject) {
        ("deliveries.get", _) => ("dynamodb:GetItem", "-deliveries", ""),
        ("deliveries.put", _) => ("dynamodb:PutItem", "-deliveries", ""),
        ("deliveries.delete", _) => ("dynamodb:DeleteItem", "-deliveries", ""),
        ("deliveries.page" | "deliveries.due", _) => ("dynamodb:Query", "-deliveries/index/*", ""),
        ("deliveries.scan", _) => ("dynamodb:Scan", "-deliveries", ""),
        ("activities.keep" | "activities.extend", _) => ("dynamodb:UpdateItem", "-activities", ""),
        ("activities.remove", _) => ("dynamodb:DeleteItem", "-activities", ""),
        ("activities.purge", _) => ("dynamodb:Scan", "-activities", ""),
        ("activities.get", _) => ("dynamodb:Query", "-activities", ""),
        ("config.get", kind) => ("dynamodb:GetItem", "-config", kind),
        ("config.list", kind) => ("dynamodb:Query", "-config", kind),
        ("config.put", kind) => ("dynamodb:PutItem", "-config", kind),
        ("config.delete", kind) => ("dynamodb:DeleteItem", "-config", kind),
        ("config.reserve", _) => ("dynamodb:UpdateItem", "-config", "slots"),
        ("queues.send", "intake") => ("sqs:SendMessage", "IntakeQueue.Arn", ""),
        ("queues.send", "retry") => ("sqs:SendMessage", "RetryQueue.Arn", ""),
        ("queues.send", "dead-letter") => ("sqs:SendMessage", "DeadLetterQueue.Arn", ""),
        ("topic.publish", _) => ("sns:Publish", "StatusTopic", ""),
        _ => return false,
    };
    // A policy names the partitions of a kind that is spread as `kind#*`.
    let kind =
        doorstep_aws::dynamo::partition(kind, "").split_once('#').map_or(kind.into(), |(kind, _)| format!("{kind}#*"));
    GRANTS[role].iter().any(|grant| {
        grant.action == action
            && grant.resource.ends_with(resource)
            && grant.kinds.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    })
}
