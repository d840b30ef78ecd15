//! How the vocabulary's types sit in columns.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;

use super::{DeliveryState, Lane, LinkRole, SessionKey, State};
use crate::session::{
    ApprovalId, BatchId, DeliverableStatus, DeliveryId, EventKind, InputState, MessageId, Origin, Outcome, ProducedBy,
    RequestId, Role, RunId, SessionId, Source, Timestamp, TurnState,
};

/// A value kept as JSON text.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        serde_json::to_string(&self.0).map(Into::into).map_err(unwritable)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let mut reader = serde_json::Deserializer::from_str(value.as_str()?);
        // Stored values wrap ones that were parsed right up to the usual nesting limit.
        reader.disable_recursion_limit();
        T::deserialize(&mut reader).map(Json).map_err(FromSqlError::other)
    }
}

pub fn json<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> rusqlite::Result<T> {
    row.get(column).map(|Json(value)| value)
}

pub fn optional_json<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Option<T>> {
    row.get::<_, Option<Json<T>>>(column).map(|value| value.map(|Json(value)| value))
}

fn unwritable(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(error.into())
}

/// Newtypes, kept as what they wrap.
macro_rules! wrapped {
    ($($name:ident),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                self.0.to_sql()
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                FromSql::column_result(value).map(Self)
            }
        }
    )*};
}

/// Plain enums, kept as the word that the API uses.
macro_rules! words {
    ($($name:ident),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                serde_json::to_value(self).and_then(serde_json::from_value::<String>).map(Into::into).map_err(unwritable)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                serde::Deserialize::deserialize(StrDeserializer::<serde_json::Error>::new(value.as_str()?))
                    .map_err(FromSqlError::other)
            }
        }
    )*};
}

wrapped!(ApprovalId, BatchId, DeliveryId, Lane, MessageId, RequestId, RunId, SessionId, SessionKey, Timestamp);
words!(
    DeliverableStatus,
    DeliveryState,
    EventKind,
    InputState,
    LinkRole,
    Origin,
    Outcome,
    ProducedBy,
    Role,
    Source,
    State,
    TurnState
);
