//! Merges JSON values, and keeps any path in one.

use serde_json::Value;

/// Lays `over` on `base`. Objects are merged, a null changes nothing, and all else replaces.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (_, Value::Null) => {}
        (base, over) => *base = over.clone(),
    }
}

/// With `#[serde(with)]`, this module stores a path as text or, if it is not UTF-8, as its bytes.
pub mod any_path {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(String),
        Bytes(Vec<u8>),
    }

    pub fn serialize<S: Serializer>(path: &Path, output: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(output),
            None => path.as_os_str().as_bytes().serialize(output),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
        Ok(match Stored::deserialize(input)? {
            Stored::Text(text) => text.into(),
            Stored::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

/// With `#[serde(with)]`, this module stores a map as a list of pairs, because a key in JSON cannot
/// hold every path.
pub mod by_path {
    use std::collections::BTreeMap;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::any_path;

    #[derive(Serialize)]
    struct Lent<'a, T>(#[serde(with = "any_path")] &'a Path, &'a T);

    #[derive(Deserialize)]
    struct Owned<T>(#[serde(with = "any_path")] PathBuf, T);

    pub fn serialize<S: Serializer, T: Serialize>(
        map: &BTreeMap<PathBuf, T>,
        output: S,
    ) -> Result<S::Ok, S::Error> {
        output.collect_seq(map.iter().map(|(path, value)| Lent(path, value)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
        input: D,
    ) -> Result<BTreeMap<PathBuf, T>, D::Error> {
        let entries = Vec::<Owned<T>>::deserialize(input)?;
        Ok(entries.into_iter().map(|Owned(path, value)| (path, value)).collect())
    }
}

/// With `#[serde(default, with)]`, this module keeps a list of names and values as an object.
pub mod optional_pairs {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    type Pairs = Option<Vec<(String, String)>>;

    pub fn serialize<S: Serializer>(pairs: &Pairs, output: S) -> Result<S::Ok, S::Error> {
        pairs.clone().map(BTreeMap::from_iter).serialize(output)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Pairs, D::Error> {
        Ok(Option::<BTreeMap<String, String>>::deserialize(input)?.map(Vec::from_iter))
    }
}

/// Reads a list of texts, of which a single one needs no brackets.
pub fn one_or_many<'de, D: serde::Deserializer<'de>>(
    input: D,
) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(serde::Deserialize)]
    #[serde(untagged, expecting = "a name, or a list of names")]
    enum Given {
        One(String),
        Many(Vec<String>),
    }
    Ok(<Option<Given> as serde::Deserialize>::deserialize(input)?.map(|given| match given {
        Given::One(text) => vec![text],
        Given::Many(texts) => texts,
    }))
}
