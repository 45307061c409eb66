//! Just enough of the shell's language to see the commands in a start-up script. Nothing is run:
//! whatever takes more than looking up a variable is [`UNKNOWN`].

use std::iter::Peekable;
use std::mem::take;
use std::str::Chars;

use super::environment::{Budget, Environment, UNKNOWN, is_name_character};

/// The words of each simple command. Assignments are applied to `environment` along the way.
pub(super) fn commands(script: &str, environment: &mut Environment) -> Vec<Vec<String>> {
    let mut reader = Reader::new(script, environment);
    reader.read_script();
    reader.commands
}

/// The body of the script's first here-document, with its variables filled in.
pub(super) fn here_document(script: &str, environment: &mut Environment) -> Option<String> {
    let (_, opening) = script.split_once("<<")?;
    let (opening, rest) = opening.split_once('\n')?;
    let end = opening.split(|c| !is_name_character(c)).find(|word| !word.is_empty())?;
    let body = rest.lines().take_while(|line| line.trim() != end).collect::<Vec<_>>().join("\n");
    commands(script, environment);
    let mut reader = Reader::new(&body, environment);
    reader.read_interpolated(None);
    reader.word
}

struct Reader<'a> {
    input: Peekable<Chars<'a>>,
    environment: &'a mut Environment,
    budget: Budget,
    word: Option<String>,
    words: Vec<String>,
    commands: Vec<Vec<String>>,
    /// How many branches, loops and functions are open. What is assigned in one may or may not hold.
    depth: usize,
    after_and_or: bool,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, environment: &'a mut Environment) -> Self {
        Self {
            input: text.chars().peekable(),
            environment,
            budget: Budget::default(),
            word: None,
            words: Vec::new(),
            commands: Vec::new(),
            depth: 0,
            after_and_or: false,
        }
    }

    fn read_script(&mut self) {
        while let Some(c) = self.input.next() {
            match c {
                ' ' | '\t' | '\r' => self.end_word(),
                '\n' | ';' | '(' | ')' => self.end_command(),
                '&' | '|' => {
                    self.end_command();
                    self.after_and_or = true;
                }
                '#' if self.word.is_none() => while self.input.next_if(|c| *c != '\n').is_some() {},
                '\'' => {
                    let quoted = self.input.by_ref().take_while(|c| *c != '\'');
                    self.word.get_or_insert_default().extend(quoted);
                }
                '"' => self.read_interpolated(Some('"')),
                '$' => self.read_unquoted_substitution(),
                _ => self.read_character(c),
            }
        }
        self.end_command();
    }

    fn read_interpolated(&mut self, end: Option<char>) {
        self.word.get_or_insert_default();
        while let Some(c) = self.input.next().filter(|c| Some(*c) != end) {
            if c == '$' {
                let value = self.read_substitution();
                self.word.get_or_insert_default().push_str(&value);
            } else {
                self.read_character(c);
            }
        }
    }

    fn read_character(&mut self, c: char) {
        let c = match c {
            '\\' => self.input.next().filter(|c| *c != '\n'),
            '`' => self.input.find(|c| *c == '`').map(|_| UNKNOWN),
            _ => Some(c),
        };
        if let Some(c) = c {
            self.word.get_or_insert_default().push(c);
        }
    }

    /// Outside quotes and assignments, the spaces in a value part words.
    fn read_unquoted_substitution(&mut self) {
        let assigning = self.word.as_deref().and_then(assignment).is_some();
        for c in self.read_substitution().chars() {
            if c.is_whitespace() && !assigning {
                self.end_word();
            } else {
                self.word.get_or_insert_default().push(c);
            }
        }
    }

    fn read_substitution(&mut self) -> String {
        let name = match self.input.next_if(|c| matches!(c, '{' | '(')) {
            Some('{') => self.read_enclosed('{', '}'),
            Some(_) if self.read_enclosed('(', ')') == "hostname" => "HOSTNAME".to_owned(),
            Some(_) => String::new(),
            None => std::iter::from_fn(|| self.input.next_if(|c| is_name_character(*c))).collect(),
        };
        let mut value = String::new();
        self.budget.append(&mut value, self.environment.get(&name));
        value
    }

    fn read_enclosed(&mut self, open: char, close: char) -> String {
        let mut depth = 1_usize;
        let inside = self.input.by_ref().take_while(|c| {
            depth = depth + usize::from(*c == open) - usize::from(*c == close);
            depth > 0
        });
        inside.collect()
    }

    fn end_word(&mut self) {
        self.words.extend(self.word.take());
    }

    fn end_command(&mut self) {
        self.end_word();
        let mut words = take(&mut self.words).into_iter().peekable();
        if words.peek().is_none() {
            return;
        }
        let after_and_or = take(&mut self.after_and_or);
        while let Some(word) = words.peek() {
            match word.as_str() {
                "if" | "for" | "while" | "until" | "case" | "{" => self.depth += 1,
                "fi" | "done" | "esac" | "}" => self.depth = self.depth.saturating_sub(1),
                "then" | "elif" | "else" | "do" | "!" | "export" | "local" | "readonly" | "exec" | "env" => {}
                word => {
                    let Some((name, value)) = assignment(word) else { break };
                    let certain = self.depth == 0 && !after_and_or;
                    self.environment.set(name, if certain { value.to_owned() } else { UNKNOWN.to_string() });
                }
            }
            // A loop's or a case's head is no command.
            if words.next().is_some_and(|word| word == "for" || word == "case") {
                return;
            }
        }
        let words: Vec<String> = words.collect();
        if !words.is_empty() {
            self.commands.push(words);
        }
    }
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    let length = word.chars().take(256).take_while(|c| is_name_character(*c)).count();
    let (name, rest) = word.split_at_checked(length).filter(|_| length > 0)?;
    Some((name, rest.strip_prefix('=')?))
}
