//! Reads items and writes records as dynoxide's own rows. The SDK, and dynoxide's checks of a request, take several times
//! as long as SQLite does. A test compares these rows with those that dynoxide writes.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue as Sdk;
use doorstep_aws::dynamo::shortcut::Attributes;
use doorstep_core::store::ports::Put;
use dynoxide::{
    AttributeValue, DynoxideError, Result,
    storage::{Storage, TableMetadata, compute_hash_prefix},
    types::{GlobalSecondaryIndex, MAX_ITEM_SIZE},
};
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize, Serializer};

use super::{DELIVERIES, worker::parse};

const KEY: &str = "id";
const USUAL_BYTES: usize = 2048;
/// The answers to a put, besides the item that was in its way.
const WRITTEN: &[u8] = b"";
const MISSING: &[u8] = b"null";

/// An index of the deliveries table, with the statements that keep it.
pub(super) struct Index {
    keys: [String; 2],
    projected: Vec<String>,
    insert: String,
    update: String,
    delete: String,
}

/// A record, and its entry in each index.
pub(super) struct Row {
    key: String,
    json: String,
    size: usize,
    hash_prefix: String,
    entries: Vec<Option<[String; 3]>>,
}

/// Our items hold nothing else.
#[derive(Serialize, Deserialize)]
enum Plain<T = String> {
    S(T),
    N(T),
}

#[derive(Deserialize)]
struct Marked {
    write_token: Option<Plain>,
}

pub(super) fn defined(table: Option<TableMetadata>) -> Result<Vec<GlobalSecondaryIndex>> {
    table.and_then(|table| table.gsi_definitions).map_or(Ok(Vec::new()), |json| parse(json.as_bytes()))
}

/// As the file has them, which may be more than this release knows.
pub(super) fn indexes(storage: &Storage) -> Result<Vec<Index>> {
    let index = |index: GlobalSecondaryIndex| {
        let table = format!(r#""{DELIVERIES}::gsi::{}""#, index.index_name);
        let keys = [0, 1].map(|n| index.key_schema[n].attribute_name.clone());
        let others = index.projection.non_key_attributes.unwrap_or_default();
        let (columns, own) = ("(gsi_pk, gsi_sk, item_json)", "table_pk = ?1 AND table_sk = ''");
        Index {
            projected: keys.iter().cloned().chain([KEY.into()]).chain(others).collect(),
            keys,
            insert: format!("INSERT INTO {table} (table_pk, gsi_pk, gsi_sk, item_json) VALUES (?1, ?2, ?3, ?4)"),
            update: format!("UPDATE {table} SET {columns} = (?2, ?3, ?4) WHERE {own}"),
            delete: format!("DELETE FROM {table} WHERE {own}"),
        }
    };
    Ok(defined(storage.get_table_metadata(DELIVERIES)?)?.into_iter().map(index).collect())
}

/// The items of a partition, for [`attributes`].
pub(super) fn read(connection: &Connection, table: &str, key: &str) -> Result<Vec<String>> {
    let mut select = connection.prepare_cached(&format!("SELECT item_json FROM {table} WHERE pk = ? ORDER BY sk"))?;
    let rows = select.query([AttributeValue::S(key.into()).to_key_string()])?;
    rows.and_then(|row| Ok(row.get(0)?)).collect()
}

pub(super) fn outcome(answer: &[u8]) -> Result<Put<Attributes>> {
    Ok(match answer {
        WRITTEN => Put::Written,
        MISSING => Put::Found(None),
        item => Put::Found(Some(attributes(item)?)),
    })
}

pub(super) fn attributes(json: &[u8]) -> Result<Attributes> {
    let item: HashMap<String, Plain> = serde_json::from_slice(json).map_err(damaged)?;
    let value = |value| match value {
        Plain::S(text) => Sdk::S(text),
        Plain::N(number) => Sdk::N(number),
    };
    Ok(item.into_iter().map(|(name, plain)| (name, value(plain))).collect())
}

fn damaged(error: serde_json::Error) -> DynoxideError {
    // The error's own text may quote the item.
    DynoxideError::InternalServerError(format!("a stored item cannot be read at its byte {}", error.column()))
}

fn plain(value: &Sdk) -> Option<Plain<&str>> {
    match value {
        Sdk::S(text) => Some(Plain::S(text)),
        Sdk::N(number) => Some(Plain::N(number)),
        _ => None,
    }
}

fn stored(value: &Sdk) -> Option<AttributeValue> {
    plain(value).map(|value| match value {
        Plain::S(text) => AttributeValue::S(text.into()),
        Plain::N(number) => AttributeValue::N(number.into()),
    })
}

fn json<'a>(attributes: impl Iterator<Item = (&'a String, &'a Sdk)>) -> Option<String> {
    let mut writer = serde_json::Serializer::new(Vec::with_capacity(USUAL_BYTES));
    writer.collect_map(attributes.map(|(name, value)| (name, plain(value)))).ok()?;
    String::from_utf8(writer.into_inner()).ok()
}

impl Row {
    /// `None` for an item that is too large, or is not plain.
    pub fn of(item: &Attributes, indexes: &[Index]) -> Option<Self> {
        let entry = |index: &Index| {
            let key = |n: usize| stored(item.get(&index.keys[n])?)?.to_key_string();
            Some([key(0)?, key(1)?, json(index.projected.iter().filter_map(|name| item.get_key_value(name)))?])
        };
        let size_of = |value: &Sdk| value.as_s().map(String::len).ok().or_else(|| Some(stored(value)?.size()));
        let size = item.iter().map(|(name, value)| Some(name.len() + size_of(value)?)).sum::<Option<_>>()?;
        let key = stored(item.get(KEY)?)?;
        let row = Self {
            key: key.to_key_string()?,
            json: json(item.iter())?,
            size,
            hash_prefix: compute_hash_prefix(&key),
            entries: indexes.iter().map(entry).collect(),
        };
        (size <= MAX_ITEM_SIZE).then_some(row)
    }

    /// Writes it if the stored item's token is `over`. [`outcome`] reads the answer.
    pub fn put(&self, connection: &Connection, indexes: &[Index], over: Option<&str>) -> Result<Vec<u8>> {
        const SELECT: &str = "SELECT item_json FROM deliveries WHERE pk = ? AND sk = ''";
        const UPSERT: &str = "INSERT INTO deliveries (pk, item_json, item_size, hash_prefix) VALUES (?1, ?2, ?3, ?4)
                              ON CONFLICT DO UPDATE SET item_json = ?2, item_size = ?3";
        let Self { key, json, size, hash_prefix, entries } = self;
        let stored: Option<String> =
            connection.prepare_cached(SELECT)?.query_row([key], |row| row.get(0)).optional()?;
        let marked = stored.as_deref().map(serde_json::from_str::<Marked>).transpose().map_err(damaged)?;
        let token = marked.and_then(|marked| marked.write_token).map(|(Plain::S(token) | Plain::N(token))| token);
        if token.as_deref() != over {
            return Ok(stored.map_or(MISSING.into(), String::into_bytes));
        }
        connection.prepare_cached(UPSERT)?.execute(params![key, json, size, hash_prefix])?;
        for (index, entry) in indexes.iter().zip(entries) {
            match entry {
                Some([partition, sort, json]) => {
                    let run = |sql| connection.prepare_cached(sql)?.execute([key, partition, sort, json]);
                    if stored.is_none() || run(&index.update)? == 0 {
                        run(&index.insert)?;
                    }
                }
                None if stored.is_some() => drop(connection.prepare_cached(&index.delete)?.execute([key])?),
                None => {}
            }
        }
        Ok(WRITTEN.into())
    }
}
