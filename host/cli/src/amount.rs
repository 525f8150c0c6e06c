//! Reads an amount of money on the command line.

pub fn dollars(text: &str) -> Result<f64, String> {
    let amount =
        text.trim_start_matches('$').parse().ok().filter(|usd| hermes_core::task::is_amount(*usd));
    amount.ok_or_else(|| "give an amount above 0, such as 2.50".into())
}
