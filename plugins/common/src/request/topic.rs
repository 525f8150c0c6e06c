//! Decides whether a request is about code, by points for and against.

use super::lexicon::{EVERYDAY, SOFTWARE, SUGGESTIVE};
use super::{Phrases, Request};

const ENOUGH: i32 = 2;
/// A word of software or a mark of code earns these points. One outweighs an everyday word, because
/// programs are about everyday things.
const SURE: i32 = 4;
const AGAINST: i32 = 2;
/// In a long text, one suggestive word in this many is chance.
const CHANCE: usize = 14;

/// The words of these terms mean little apart.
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
    progress bar, cherry pick, the server, dev server, this error, image 1, it work, this work, \
    we need this, do we, did we, this do, calls this, thread safe";
/// These are everyday phrases, though some are made of a programmer's words.
const IDIOMS: Phrases = "zip code, area code, dress code, promo code, postal code, discount code, \
    morse code, code of conduct, to do list, todo list, my list, shopping list, are you, \
    your name, your favorite, your favourite, do you like, remind me to, what time, how do i get, \
    near me, the given, a given, you are given, tell me a, my phone, my account, my order, my pin, my package, commit to a, \
    my card, my name, real estate, social media, the world, a story, cover letter, language model*";
/// Someone who has the thing at hand, or works on it with the agent, says these words.
const POINTERS: Phrases = "this, these, here";
const PRONOUNS: Phrases = "it, that, them, those";
const TEAM: Phrases = "we, our, us, lets, weve";
/// People talk about a screen or a behaviour in these phrases.
const REMARKS: Phrases = "too small, too big, too large, too wide, too narrow, too tall, too dark, \
    too bright, too close, looks off, looks weird, looks bad, looks wrong, looks ugly, lined up, \
    line up, show up, shows up, showing up, should be, should say, should show, should have, \
    instead of, by default, get rid of, what happens, difference between";
/// These phrases set an agent going again.
const GO_AHEADS: Phrases = "continue, proceed, resume, go on, go ahead, go for it, carry on, \
    keep going, keep working, do it, do that, do this, do both, do all, do the rest, try again, \
    try it, retry, again, ship it, lgtm, finish, undo, redo, next step, same for, same thing, \
    do the same, pick up where, next task, try a different, try another, push, pull, test";

impl Request {
    pub fn is_about_code(&self) -> bool {
        let (points_for, points_against) = self.points();
        points_for - points_against >= ENOUGH
    }

    /// Says whether a task is plainly about something else, and not just silent on its topic. The
    /// task is read closely only if one of its first words suggests so.
    pub fn is_about_life(task: &str) -> bool {
        let words = task.as_bytes().split(|byte| !byte.is_ascii_alphabetic());
        let mut first =
            words.filter(|word| !word.is_empty()).take(12).map(<[u8]>::to_ascii_lowercase);
        if !first.any(|word| word == b"my" || is_everyday_noun(&word)) {
            return false;
        }
        let (points_for, points_against) = Self::read(task).points();
        points_for < ENOUGH && points_against > points_for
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
            } else if is_everyday_noun(word) {
                against += 1;
            } else if SOFTWARE.has_mistyped(word) {
                sure += 1;
            }
        }
        suggestive = (suggestive - (self.words.len() / CHANCE) as i32).max(0);
        // "Update my address" is an errand, where "update the address" may be work on the code.
        let is_personal = sure == 0 && self.says("my, myself");
        (SURE * sure + suggestive + self.manner(), AGAINST * against + i32::from(is_personal))
    }

    /// Returns the points for how the request is put, whatever its nouns are.
    fn manner(&self) -> i32 {
        if self.words.len() <= 8 && self.has_clause(GO_AHEADS) {
            return ENOUGH;
        }
        let is_order = self.is_order();
        let points_at_it = self.says(POINTERS) || (is_order && self.says(PRONOUNS));
        [is_order, points_at_it, self.says(TEAM), self.says(REMARKS)].map(i32::from).iter().sum()
    }
}

fn is_everyday_noun(word: &[u8]) -> bool {
    EVERYDAY.has(word) || word.strip_suffix(b"s").is_some_and(|one| EVERYDAY.has(one))
}
