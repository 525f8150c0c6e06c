use super::*;

#[test]
fn what_is_too_involved_to_judge_is_not_let_through() {
    let project = project("");
    let commands = [
        format!("echo {}x{}", "$(echo ".repeat(5000), ")".repeat(5000)),
        format!("{}true", "eval ".repeat(50)),
        "true;".repeat(5000),
        format!("cd {}; ls x", "a/".repeat(400_000)),
        format!("a='{}'; rm {}", "-abcdefghijkl ".repeat(290), "$a ".repeat(500)),
        format!("a='{}'; echo {}", "x ".repeat(2000), "$a ".repeat(20_000)),
        format!("echo {}|", "| cat ".repeat(10_000)),
        format!("echo {}", "{a,b}".repeat(100)),
        format!("echo {}", "x".repeat(1 << 20)),
    ];
    for command in commands {
        let verdict = project.verdict(&command);
        assert_eq!(verdict.tier, Tier::Confirm, "{}", one_line(&command, 60));
        assert!(verdict.reason.contains("split it up"), "{verdict:?}");
    }
}

#[test]
fn a_large_here_document_is_ordinary_and_hides_nothing() {
    let project = project("");
    let texts = ["$b ".repeat(100_000), "| $b | <<X ${c} $(CC) |\n".repeat(12_000)];
    for text in texts {
        for opening in ["cat > big <<END", "cat <<'END' > big", "tee big <<-\"END\" | wc"] {
            let command = format!("{opening}\n{text}\nEND\n");
            assert_eq!(project.verdict(&command), Verdict::AUTO, "{opening}");
            assert_eq!(project.verdict(&(command + "git push -f")).tier, Tier::Refuse);
        }
        let hiding = format!("cat > big <<END\n{text} $(git push -f)\nEND");
        assert_eq!(project.verdict(&hiding).tier, Tier::Refuse);
    }
}

#[test]
fn what_once_crashed_the_reader_gets_a_verdict() {
    let project = project("");
    for opening in ["echo {\u{10ffff}", "echo {1..\u{10ffff}}", "cat <<é\n计算器\né"] {
        assert_eq!(project.verdict(&format!("{opening}\ngit push -f")).tier, Tier::Refuse);
    }
}
