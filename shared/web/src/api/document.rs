//! What the OpenAPI document says of every operation alike: its path's names, the key, and the problems it can answer.

use doorstep_core::domain::ids::DeliveryId;
use utoipa::{
    PartialSchema,
    openapi::{
        Content, InfoBuilder, OpenApi, Ref, Required, ResponseBuilder,
        path::{Operation, ParameterBuilder, ParameterIn},
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};

use crate::{
    idempotency,
    problem::{PROBLEM_JSON, Problem},
};

const SCHEME: &str = "key";
const DESCRIPTION: &str = "Publish messages, read and replay dead letters, and look after tenants, channels and rules. \
    `doorstep keys create` makes a key. A body can be 4 MiB, and a message 1 MiB.";

pub fn complete(mut document: OpenApi) -> OpenApi {
    document.info =
        InfoBuilder::new().title("Doorstep").version(env!("CARGO_PKG_VERSION")).description(Some(DESCRIPTION)).build();
    document.security = Some(vec![SecurityRequirement::new(SCHEME, [""; 0])]);
    let components = document.components.get_or_insert_default();
    components.add_security_scheme(SCHEME, SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.insert("Problem".into(), Problem::schema());
    for (path, item) in &mut document.paths.paths {
        if !path.starts_with(idempotency::MESSAGES) {
            item.post.iter_mut().filter(|post| post.security.is_none()).for_each(add_key);
        }
        item.get.iter_mut().for_each(|operation| add_common(path, operation, false));
        for operation in [&mut item.post, &mut item.put, &mut item.patch, &mut item.delete].into_iter().flatten() {
            add_common(path, operation, true);
        }
    }
    document
}

fn add_key(operation: &mut Operation) {
    let description = "For 24 hours, a repeat of this request under the same key gets its answer and does nothing.";
    let key = ParameterBuilder::new().name(idempotency::HEADER).parameter_in(ParameterIn::Header);
    let key = key.description(Some(description)).schema(Some(String::schema()));
    operation.parameters.get_or_insert_default().push(key.build());
}

fn path_parameter(path: &str, name: &str) -> ParameterBuilder {
    let (schema, example) = match path.split('/').nth(2).unwrap_or_default() {
        "deliveries" | "dead-letters" => (DeliveryId::schema(), None),
        "channels" => (String::schema(), Some("orders")),
        "rules" => (String::schema(), Some("paid")),
        "tenants" => (String::schema(), Some("acme")),
        "event-types" => (String::schema(), Some("order.paid")),
        _ => (String::schema(), None),
    };
    let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path).required(Required::True);
    parameter.schema(Some(schema)).example(example.map(Into::into))
}

fn add_common(path: &str, operation: &mut Operation, writes: bool) {
    for name in path.rsplit('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
        operation.parameters.get_or_insert_default().insert(0, path_parameter(path, name).build());
    }
    // An operation states its own security only to say that it needs no key.
    let (keyed, has_body) = (operation.security.is_none(), operation.request_body.is_some());
    let has_input = keyed || operation.parameters.is_some();
    let problems = [
        (has_input, "400", "The URL is wrong, or the body is not JSON."),
        (keyed, "401", "There is no key, or it is unknown or revoked."),
        (keyed, "403", "The key may not do this."),
        (keyed, "404", "It does not exist, or it is another tenant's."),
        (writes, "409", "The state of things does not allow it now."),
        (has_body || writes, "413", "The body or a message is over its limit."),
        (has_body || writes, "422", "What the body says is wrong, or the Idempotency-Key is another request's."),
        (keyed, "429", "The key is over its rate. `Retry-After` says how many seconds to wait."),
        (has_input, "503", "A table or a queue did not answer. Try again."),
    ];
    for (_, status, description) in problems.into_iter().filter(|(applies, ..)| *applies) {
        let content = Content::new(Some(Ref::from_schema_name("Problem")));
        let response = ResponseBuilder::new().description(description).content(PROBLEM_JSON, content);
        operation.responses.responses.entry(status.into()).or_insert(response.into());
    }
}
