//! YAML, and so JSON, to a plain value with its lines and with `${NAME}` filled in.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};

use crate::{
    Fault,
    domain::{limits, settings::Variables},
};

#[derive(Default)]
pub(super) struct Tree {
    pub value: Value,
    pub lines: BTreeMap<String, u64>,
    pub faults: Vec<Fault>,
}

pub(super) fn read(text: &str, variables: Variables) -> Result<Tree, String> {
    // In proportion to the file, so that a small one which expands without bound is refused early.
    let nodes = limits::CONFIG_FILE_NODES.min(20_000 + 20 * text.len());
    let options = serde_saphyr::options! {
        // No snippet of the file in an error, since the line may hold a secret.
        with_snippet: false,
        // `no` and `007` stay text, and `!word` is not dropped in silence.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        reject_unsupported_tags: true,
        // The expanded size is what stops an alias bomb. Many aliases of one anchor are how channels share settings.
        budget: serde_saphyr::budget! {
            enforce_alias_anchor_ratio: false,
            max_nodes: nodes,
            max_events: 2 * nodes,
            max_aliases: nodes,
            max_merge_keys: nodes,
        },
    };
    let mut root: Spanned<Node> =
        serde_saphyr::from_str_with_options(text, options).map_err(|error| refusal(&error))?;
    if let Node::Map(entries) = &mut root.value {
        // A place for anchors, as in Compose files. What they hold is read where it is used.
        entries.retain(|(key, _)| !key.value.starts_with("x-"));
    }
    let mut tree = Tree::default();
    tree.value = tree.flatten(root.value, "", variables);
    Ok(tree)
}

fn refusal(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error::{AliasReplayLimitExceeded, Budget, MultipleDocuments, UnsupportedTag};
    let cause = match error.original_error() {
        Budget { .. } | AliasReplayLimitExceeded { .. } => {
            "the file, with its aliases expanded, is over the limit on its size or its nesting"
        }
        MultipleDocuments { .. } => "the file holds more than one YAML document",
        // The tag is not shown: it may be a password that starts with `!`.
        UnsupportedTag { .. } => "YAML tags are not supported: put text that starts with ! in quotes",
        other => return format!("not valid YAML or JSON: {}", other.render_with_formatter(&UserMessageFormatter)),
    };
    error.location().map_or(cause.into(), |place| format!("line {}: {cause}", place.line()))
}

impl Tree {
    fn flatten(&mut self, node: Node, path: &str, variables: Variables) -> Value {
        match node {
            // A script's `${…}` is JavaScript.
            Node::Scalar(Value::String(text)) if !path.ends_with("].source") => {
                expand(&text, variables).unwrap_or_else(|cause| {
                    self.faults.push(Fault::new(path, cause));
                    text
                })
            }
            .into(),
            Node::Scalar(value) => {
                if value.is_f64() && value.as_f64().is_some_and(|number| number.abs() >= 2f64.powi(53)) {
                    self.faults.push(Fault::new(path, "this number would be rounded: put it in quotes"));
                }
                value
            }
            Node::List(items) => {
                let items = items.into_iter().enumerate();
                items
                    .map(|(n, item)| self.child(format!("{path}[{n}]"), item.referenced.line(), item.value, variables))
                    .collect()
            }
            Node::Map(entries) => entries
                .into_iter()
                .filter_map(|(key, node)| {
                    // YAML reads `{token:abc}` as one key, which an error about an unknown key would then quote.
                    if matches!(node, Node::Scalar(Value::Null)) && key.value.contains(':') {
                        self.faults.push(Fault::new(path, "a key has no value: put a space after its colon"));
                        return None;
                    }
                    let path = if path.is_empty() { key.value.clone() } else { format!("{path}.{}", key.value) };
                    Some((key.value, self.child(path, key.referenced.line(), node, variables)))
                })
                .collect(),
        }
    }

    fn child(&mut self, path: String, line: u64, node: Node, variables: Variables) -> Value {
        let value = self.flatten(node, &path, variables);
        self.lines.insert(path, line);
        value
    }
}

/// `$${` stands for a literal `${`.
fn expand(text: &str, variables: Variables) -> Result<String, String> {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            done += before;
            done += "${";
            rest = after;
            continue;
        }
        let is_name = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        let (name, after) = after
            .split_once('}')
            .filter(|(name, _)| is_name(name))
            .ok_or("write a variable as ${NAME}, and a literal ${ as $${")?;
        done += before;
        done += &variables(name).ok_or_else(|| format!("the environment variable {name} is not set"))?;
        rest = after;
    }
    Ok(done + rest)
}

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Node)>),
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($visit:ident: $type:ty),+) => {$(
        fn $visit<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        }
    )+};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    // Too wide for a JSON value here. As a float it is refused later, with its key.
    fn visit_i128<E>(self, value: i128) -> Result<Node, E> {
        Ok(Node::Scalar((value as f64).into()))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Node, E> {
        Ok(Node::Scalar((value as f64).into()))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
