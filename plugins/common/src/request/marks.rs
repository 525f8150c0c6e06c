//! Recognises the shapes of code in a run of characters without spaces.

use super::lexicon::EXTENSIONS;

const HOSTS: &[&[u8]] = &[b"github.com", b"gitlab.", b"bitbucket.", b"localhost", b"127.0.0.1"];
const OPERATORS: &[&[u8]] = &[b"::", b"=>", b"==", b"!=", b"&&", b"||", b"</", b"/>", b"${", b");"];
/// These terms mean "code", "implement", "test", "commit", "function" and the like in other
/// languages, and are not plain ASCII.
const TERMS: &[&str] = &[
    "代码", "函数", "接口", "报错", "重构", "提交", "测试", "页面", "按钮", "编译", "脚本",
    "コード", "実装", "テスト", "コミット", "関数", "エラー", "코드", "구현", "테스트", "커밋",
    "함수", "에러", "коммит", "функци", "скрипт", "función", "função", "código", "botón", "botão",
    "implément",
];

/// Says whether the token is a path, a file, a name from a program, a flag or the like.
pub fn is_code(token: &[u8]) -> bool {
    let bare = trim(token);
    let is_hash = matches!(bare.len(), 7..=40)
        && bare.iter().all(u8::is_ascii_hexdigit)
        && bare.iter().any(u8::is_ascii_digit)
        && bare.iter().any(u8::is_ascii_lowercase);
    let is_web_address = bare.starts_with(b"http") || bare.starts_with(b"www.");
    if contains_any(bare, HOSTS) {
        return true;
    }
    !is_web_address
        && (is_hash
            || has_shape(bare)
            || is_file(bare)
            || is_path(bare)
            || contains_any(token, OPERATORS)
            || (!token.is_ascii() && TERMS.iter().any(|term| contains(token, term.as_bytes()))))
}

/// Says whether the token looks like `UserCard`. The name of many a company does too.
pub fn is_compound_name(token: &[u8]) -> bool {
    token.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
}

fn has_shape(token: &[u8]) -> bool {
    let has_opening = matches!(
        token,
        [b'-', b'-', b'a'..=b'z', ..]
            | [b'@' | b'.' | b'<', b'a'..=b'z' | b'A'..=b'Z', _, ..]
            | [b'#', b'0'..=b'9' | b'a'..=b'f', b'0'..=b'9' | b'a'..=b'f', ..]
            | [b'v', b'0'..=b'9', ..]
            | [b'{' | b'}', ..]
            | [b'0'..=b'9', .., b'p', b'x']
    );
    let is_camel_case = matches!(token, [b'a'..=b'z', b'a'..=b'z', ..]) && is_compound_name(token);
    has_opening
        || is_camel_case
        || (0..token.len()).any(|at| match token[at..] {
            [b'`', ..] => true,
            // A plural such as "friend(s)" is no call.
            [_, b'(', b's'] => false,
            [before, b'(', ..] => before.is_ascii_alphanumeric(),
            [before, b'_' | b'=', after, ..] => {
                before.is_ascii_alphabetic() && after.is_ascii_alphanumeric()
            }
            _ => false,
        })
}

fn is_file(token: &[u8]) -> bool {
    let mut parts = token.split(|&byte| byte == b'.');
    let has_stem = parts.next().is_some_and(|stem| stem.len() > 1);
    has_stem
        && parts.any(|part| {
            EXTENSIONS.has(&part[..part.iter().take_while(|it| it.is_ascii_alphanumeric()).count()])
        })
}

/// One slash between two words may just mean "or".
fn is_path(token: &[u8]) -> bool {
    let slashes = token.iter().filter(|byte| matches!(byte, b'/' | b'\\')).count();
    token.iter().any(u8::is_ascii_lowercase)
        && (slashes > 1 || matches!(token, [b'/', ..] | [b'.' | b'~', b'/', ..] | [.., b'/']))
}

/// Returns the token without the punctuation of the sentence around it.
fn trim(mut token: &[u8]) -> &[u8] {
    while let [b'(' | b'"' | b'\'' | b'*', rest @ ..] = token {
        token = rest;
    }
    while let [rest @ .., b'.' | b',' | b':' | b';' | b'?' | b'!' | b')' | b'"' | b'\''] = token {
        token = rest;
    }
    token
}

fn contains_any(token: &[u8], parts: &[&[u8]]) -> bool {
    parts.iter().any(|part| contains(token, part))
}

fn contains(token: &[u8], part: &[u8]) -> bool {
    token.windows(part.len()).any(|window| window[0] == part[0] && window == part)
}
