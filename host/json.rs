use serde_json::Value;

/// Lays `over` on `base`. Objects are merged, a null changes nothing, and all else replaces.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => over
            .iter()
            .for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value)),
        (_, Value::Null) => {}
        (base, over) => *base = over.clone(),
    }
}
