//! This module names the setting behind each limit, so that a stop can say what to raise.

use crate::remedy::Remedy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Silence,
    Tool,
    Request,
    Withheld,
    UnmeteredCalls,
    UnmeteredTime,
}

impl Limit {
    pub fn remedy(self) -> Remedy {
        let (key, flag) = match self {
            Self::Silence => ("stuck-timeout", Some("--stuck-timeout")),
            Self::Tool => ("tool-timeout", None),
            Self::Request => ("request-timeout", Some("--request-timeout")),
            Self::Withheld => ("max-withheld", None),
            Self::UnmeteredCalls => ("unmetered-max-calls", None),
            Self::UnmeteredTime => ("unmetered-time-limit", Some("--time-limit")),
        };
        Remedy::RaiseSetting { key: key.into(), flag: flag.map(String::from) }
    }
}
