//! `--stack`, against a stand-in for AWS that has no LocalStack behind it.

use crate::rig::{Cli, Endpoint, Reply};

/// An AWS whose one stack has these `AllowedTargets`, and whose tables are empty.
fn with_stack(allowed_targets: &str) -> Endpoint {
    let names = "DeliveriesTable ActivitiesTable ConfigTable StatusTopicArn \
                 IntakeQueueUrl RetryQueueUrl DeadLetterQueueUrl QuarantineQueueUrl";
    let output = |name| format!("<member><OutputKey>{name}</OutputKey><OutputValue>{name}</OutputValue></member>");
    let outputs: String = names.split(' ').map(output).collect();
    let described = format!(
        "<DescribeStacksResponse><DescribeStacksResult><Stacks><member><Outputs>{outputs}</Outputs><Parameters><member>\
         <ParameterKey>AllowedTargets</ParameterKey><ParameterValue>{allowed_targets}</ParameterValue>\
         </member></Parameters></member></Stacks></DescribeStacksResult></DescribeStacksResponse>"
    );
    Endpoint::answering(move |request| {
        Reply::body(200, if request.body.contains("DescribeStacks") { &described } else { "{}" })
    })
}

fn cli(aws: &Endpoint) -> Cli {
    Cli::new().with("--stack prod").with_variable("AWS_ENDPOINT_URL", &aws.url(""))
}

#[test]
fn a_missing_stack_is_reported_in_cloudformations_words() {
    let error = "<ErrorResponse><Error><Code>ValidationError</Code>\
                 <Message>Stack with id prod does not exist</Message></Error></ErrorResponse>";
    let ran = cli(&Endpoint::answering(move |_| Reply::body(400, error))).run("status").fails_with(&[]);
    assert_eq!(ran.err, "error: could not read the stack `prod`: Stack with id prod does not exist\n");
}

#[test]
fn a_parameter_that_stops_the_functions_is_named() {
    cli(&with_stack("10.1")).run("status").fails_with(&["a parameter of the stack `prod`", "`10.1`"]);
}

#[test]
fn requests_to_dynamodb_are_signed_and_carry_one_fixed_user_agent() {
    let aws = with_stack("10.0.0.0/8");
    cli(&aws).run("channels list").ok();
    let headers = aws.requests().pop().unwrap().headers;
    assert_eq!(headers["x-amz-target"], "DynamoDB_20120810.Query");
    assert!(headers["authorization"].as_bytes().starts_with(b"AWS4-HMAC-SHA256 "));
    assert_eq!(headers["user-agent"], concat!("Doorstep/", env!("CARGO_PKG_VERSION")));
    assert_eq!(headers.get("x-amz-user-agent"), None);
}
