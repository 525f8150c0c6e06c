#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct RunnerConfig {
    pub accept_unvetoed: bool,
}
