//! This module lists what an operator should read of a skill before granting it.

use serde::Serialize;

use super::Skill;

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = SkillContents)]
pub struct Contents {
    pub text: String,
    pub scripts: Vec<String>,
    /// The skill brings these other files.
    pub files: Vec<String>,
    /// The skill gets these tools only if they are granted by name.
    pub mcp_tools: Vec<String>,
}

impl Skill {
    pub fn into_contents(self) -> Contents {
        let paths = |are_scripts: bool| {
            let files = self.files.iter().filter(|file| file.is_script() == are_scripts);
            files.map(|file| file.path.clone()).collect()
        };
        let (scripts, files) = (paths(true), paths(false));
        Contents {
            text: self.document,
            scripts,
            files,
            mcp_tools: self.card.tools.of_mcp_servers().into(),
        }
    }
}
