//! This test fills the same files in with the host and with the pinned Claude Code.

use serde_json::json;

use crate::support::script::{forever, says};
use crate::support::{World, built};

#[test]
fn arguments_and_variables_are_filled_in_as_claude_code_does() {
    let places = r"A[$ARGUMENTS] B[$ARGUMENTS[1]] C[$ARGUMENTS[7]] D[`$0`] E[$1.] F[$7] G[$10] H[$1.50] \
        I[\$1] J[\\$1] K[$1x a$1 US$1] L[$from] M[$to] N[$tox] O[$to[0]] P[${ARGUMENTS}] Q[$ARGUMENTSX] \
        R[awk '{print $2}'] S[\$other $01 $1,500 $1,5]";
    let files = [
        ("places", format!("---\narguments: [from, to]\n---\n{places}")),
        ("words", "<$0><$1><$2><$3><$4>".into()),
        ("plain", "Only $5 here.".into()),
        ("variables", "In ${CLAUDE_PROJECT_DIR}, at ${CLAUDE_EFFORT}: $1".into()),
    ];
    let world = World::scripted(json!([forever(says("Done."))]));
    for (name, text) in &files {
        world.write(&format!(".claude/commands/{name}.md"), text);
        world.add_markdown(name, text);
    }
    // Returns the last text that the user's side has said in the latest request.
    let heard = || {
        let messages = world.requests().pop().unwrap()["messages"].as_array().unwrap().clone();
        let content = &messages.iter().rfind(|it| it["role"] == "user").unwrap()["content"];
        let last = content.as_array().map_or(content, |blocks| &blocks.last().unwrap()["text"]);
        last.as_str().unwrap().trim().to_owned()
    };
    for call in [
        "/places 12 bob carl",
        "/places $1",
        r#"/words "a b" 'c d' e\ f g"h i"j *.py"#,
        "/words it's !`id` \"open end",
        "/plain x y",
        "/variables prod 2.4",
    ] {
        let bare = world.program(built("tools/claude/claude")).args(["-p", call]).output().unwrap();
        assert!(bare.status.success(), "{bare:?}");
        let wanted = heard();
        world.host(&["run", call]).ends("completed");
        assert_eq!(heard(), wanted, "{call}");
    }
}
