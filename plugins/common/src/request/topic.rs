//! Whether a request is about code, by points for and against.

use super::lexicon::{EVERYDAY, SOFTWARE, SUGGESTIVE};
use super::{Phrases, Request};

const ENOUGH: i32 = 2;
/// For a word of software or a mark of code. One outweighs an everyday word, because programs are
/// about everyday things.
const SURE: i32 = 4;
const AGAINST: i32 = 2;
/// In a long text, one suggestive word in this many is chance.
const CHANCE: usize = 14;

/// Terms whose words mean little apart.
const TERMS: Phrases = "pull request*, merge conflict*, this project, the project, our project, \
    this app, the app, this branch, current branch, the branch, new branch, my branch, to main, \
    on main, from main, with main, into main, against main, onto main, to master, on master, \
    the following plan, this plan, the plan, dark mode, dark theme, light mode, the tests, \
    unit test*, test case*, test suite*, the build, the logs, this file, the file, these files, \
    this function, the function, this method, this class, this script, the script, my changes, \
    the changes, these changes, your changes, this change, command line, stack trace, \
    entry point, edge case*, dead code, type error*, rate limit*, front end, back end, \
    landing page, home page, error message*, error handling, release notes, review comments, \
    use case*, race condition*, memory leak*, lock file, open source, search bar, status bar, \
    progress bar, cherry pick, the server, dev server, this error";
/// Everyday phrases, some of them made of a programmer's words.
const IDIOMS: Phrases = "zip code, area code, dress code, promo code, postal code, discount code, \
    morse code, code of conduct, to do list, todo list, my list, shopping list, are you, \
    your name, your favorite, your favourite, do you like, remind me to, what time, how do i get, \
    near me, the given, a given, you are given, tell me a, my phone, my account, my order, \
    my card, my name, real estate, social media, the world, a story, cover letter, language model*";
/// What sets an agent going again.
const GO_AHEADS: Phrases = "continue, proceed, resume, go on, go ahead, go for it, carry on, \
    keep going, keep working, do it, do that, do this, do both, do all, do the rest, try again, \
    try it, retry, again, ship it, lgtm, finish, undo, redo, next step, same for, same thing, \
    do the same, pick up where, push, pull, test";

impl Request {
    pub fn is_about_code(&self) -> bool {
        let (points_for, points_against) = self.points();
        points_for - points_against >= ENOUGH
    }

    /// Whether it is plainly about something else, and not just silent on its topic.
    pub fn is_about_life(&self) -> bool {
        let (points_for, points_against) = self.points();
        points_against > points_for
    }

    fn points(&self) -> (i32, i32) {
        let mut sure = self.marks.min(3) as i32 + i32::from(self.says(TERMS));
        let mut suggestive = 2 * i32::from(self.has_compound_name);
        let mut against = i32::from(self.says(IDIOMS));
        for at in 0..self.words.len() {
            let word = self.span(at, 1);
            if (0..at).any(|earlier| self.span(earlier, 1) == word) {
                continue;
            }
            // A word that is listed as it stands is not taken for a form of another.
            let is_everyday = EVERYDAY.has(word);
            if !is_everyday && !SUGGESTIVE.has(word) && SOFTWARE.has_form(word) {
                sure += 1;
            } else if !is_everyday && SUGGESTIVE.has_form(word) {
                suggestive += 1;
            } else if EVERYDAY.has_form(word) {
                against += 1;
            } else if SOFTWARE.has_mistyped(word) {
                suggestive += 2;
            }
        }
        suggestive = (suggestive - (self.words.len() / CHANCE) as i32).max(0);
        let is_go_ahead = self.words.len() <= 8 && self.has_clause(GO_AHEADS);
        let manner = if is_go_ahead { ENOUGH } else { i32::from(self.is_order()) };
        (SURE * sure + suggestive + manner, AGAINST * against)
    }
}
