//! Finds a module's top-level items without reading what is between their braces.

use logos::{Lexer, Logos};
use memchr::{memchr, memchr2, memchr3};

use crate::Error;
use crate::ast::{Header, Linkage, Span, StateSpace};
use crate::lexer::Token;

/// The top level of a module. It holds only offsets, so it can be stored beside the text.
///
/// Making one checks the header and that brackets balance. Other errors appear when their item is parsed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Index {
    pub header: Header,
    /// The symbols, in the order of the text. A declaration of several variables gives one for each, with the same
    /// `item`.
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub kind: SymbolKind,
    /// The name declared, a section's name, or a file's name as written. It is empty if the item has none.
    pub name: Span,
    pub linkage: Linkage,
    /// False for a function without a body and for an `.extern` variable.
    pub is_definition: bool,
    /// The whole item, for [`crate::parse_item`].
    pub item: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Entry,
    Func,
    Variable(StateSpace),
    /// `name<N>`, which declares `name0` to `name{N-1}`.
    VariableRange(StateSpace, u32),
    Alias,
    /// `.file`, with its index.
    File(u32),
    Section,
    Pragma,
    Dwarf,
}

impl Index {
    pub fn new(text: &str) -> Result<Self, Error> {
        crate::check_text(text)?;
        let mut scanner = Scanner::new(text);
        scanner.skip_header();
        // The parser can say what it found in place of a header only if it sees the rest of the text.
        let module = crate::parse_module(text, scanner.end).or_else(|_| crate::parse(text))?;
        let mut symbols = Vec::new();
        while scanner.token != Next::End {
            let start = scanner.lexer.span().start;
            let first = symbols.len();
            scanner.item(&mut symbols).ok_or_else(|| diagnose(text, start))?;
            for symbol in &mut symbols[first..] {
                symbol.item = Span::new(start, scanner.end);
            }
        }
        Ok(Self { header: module.header, symbols })
    }
}

/// The scanner only notices that the item at `start` is wrong; the parser says why.
#[cold]
fn diagnose(text: &str, start: usize) -> Error {
    let error = crate::parse_item(text, Span::new(start, text.len())).err();
    error.unwrap_or_else(|| Error::new(text, start, "cannot find where this item ends"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Token(Token),
    Invalid,
    End,
}

/// Reads tokens outside brackets, and searches for the end of whatever is inside them.
///
/// Its methods return `None` where the text cannot be PTX.
struct Scanner<'a> {
    lexer: Lexer<'a, Token>,
    /// The token that the lexer is on, which has not been taken yet.
    token: Next,
    /// Where the last token taken ends.
    end: usize,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str) -> Self {
        let mut scanner = Self { lexer: Token::lexer(text), token: Next::End, end: 0 };
        scanner.advance();
        scanner
    }

    /// Takes the current token, and gives its span.
    fn advance(&mut self) -> Span {
        let span = self.lexer.span();
        self.end = span.end;
        self.token = self.lexer.next().map_or(Next::End, |token| token.map_or(Next::Invalid, Next::Token));
        Span::new(span.start, span.end)
    }

    fn peek(&self) -> Option<Token> {
        match self.token {
            Next::Token(token) => Some(token),
            Next::Invalid | Next::End => None,
        }
    }

    fn take(&mut self, token: Token) -> Option<Span> {
        (self.peek() == Some(token)).then(|| self.advance())
    }

    fn integer(&mut self) -> Option<u32> {
        if self.take(Token::WarpSize).is_some() {
            return Some(32);
        }
        let digits = self.take(Token::Number)?.of(self.lexer.source());
        crate::constant::literal(0, digits).ok()?.integer()?.try_into().ok()
    }

    /// Takes a run of numbers, names and strings, and the commas between them.
    fn skip_arguments(&mut self) {
        use Token::{Comma, Name, Number, String, WarpSize};
        while let Some(Number | WarpSize | Name | String | Comma) = self.peek() {
            self.advance();
        }
    }

    fn skip_header(&mut self) {
        while let Some(Token::Version | Token::Target | Token::AddressSize) = self.peek() {
            self.advance();
            self.skip_arguments();
        }
    }

    /// Takes the current token, an opening bracket, and everything up to its partner.
    fn skip_group(&mut self, open: u8, close: u8) -> Option<()> {
        let length = group_length(self.lexer.remainder().as_bytes(), open, close)?;
        self.lexer.bump(length);
        self.advance();
        Some(())
    }

    fn skip_any_parentheses(&mut self) -> Option<()> {
        if self.peek() == Some(Token::OpenParen) { self.skip_group(b'(', b')') } else { Some(()) }
    }

    /// Takes one item and adds its symbols, which do not have their `item` yet.
    fn item(&mut self, symbols: &mut Vec<Symbol>) -> Option<()> {
        let mut linkage = Linkage::Internal;
        if let Token::Linkage(named) = self.peek()? {
            linkage = named;
            self.advance();
        }
        let keyword = self.peek()?;
        if let Token::Space(_) | Token::Align | Token::Attribute = keyword {
            return self.variables(linkage, symbols);
        }
        let start = self.advance().start;
        let unnamed = Span { start, end: start };
        let mut is_definition = true;
        let (kind, name) = match keyword {
            Token::Entry | Token::Func => {
                let name;
                (name, is_definition) = self.function(keyword == Token::Entry)?;
                (if keyword == Token::Entry { SymbolKind::Entry } else { SymbolKind::Func }, name)
            }
            _ if linkage != Linkage::Internal => return None,
            Token::Alias => {
                let name = self.take(Token::Name)?;
                self.skip_arguments();
                self.take(Token::Semicolon)?;
                (SymbolKind::Alias, name)
            }
            Token::File => {
                let index = self.integer()?;
                let quoted = self.take(Token::String)?;
                self.skip_arguments();
                (SymbolKind::File(index), Span { start: quoted.start + 1, end: quoted.end - 1 })
            }
            Token::Section => {
                let name = self.take(Token::Word).or_else(|| self.take(Token::Name))?;
                (self.peek()? == Token::OpenBrace).then_some(())?;
                self.skip_group(b'{', b'}')?;
                (SymbolKind::Section, name)
            }
            Token::Pragma => {
                self.skip_arguments();
                self.take(Token::Semicolon)?;
                (SymbolKind::Pragma, unnamed)
            }
            Token::Dwarf => (SymbolKind::Dwarf, unnamed),
            _ => return None,
        };
        symbols.push(Symbol { kind, name, linkage, is_definition, item: Span::default() });
        Some(())
    }

    /// Takes what follows `.entry` or `.func`. Gives the name, and whether there is a body.
    fn function(&mut self, is_entry: bool) -> Option<(Span, bool)> {
        if self.take(Token::Attribute).is_some() {
            self.skip_any_parentheses()?;
        }
        self.skip_any_parentheses()?;
        let name = self.take(Token::Name)?;
        self.skip_any_parentheses()?;
        loop {
            match self.peek() {
                Some(Token::Word) => {
                    self.advance();
                    self.skip_arguments();
                }
                Some(Token::Pragma) if is_entry => {
                    self.advance();
                    self.skip_arguments();
                    self.take(Token::Semicolon)?;
                }
                Some(Token::OpenBrace) => return self.skip_group(b'{', b'}').map(|()| (name, true)),
                // The declaration of a device function may go without its semicolon.
                _ => return (self.take(Token::Semicolon).is_some() || !is_entry).then_some((name, false)),
            }
        }
    }

    fn variables(&mut self, linkage: Linkage, symbols: &mut Vec<Symbol>) -> Option<()> {
        let mut space = None;
        loop {
            match self.peek()? {
                Token::Name => break,
                Token::Space(named) => space = space.or(Some(named)),
                Token::Align | Token::Number | Token::WarpSize | Token::Word | Token::Attribute => {}
                _ => return None,
            }
            self.advance();
            self.skip_any_parentheses()?;
        }
        let space = space?;
        loop {
            let name = self.take(Token::Name)?;
            let kind = match self.take(Token::Less) {
                Some(_) => SymbolKind::VariableRange(space, self.integer()?),
                None => SymbolKind::Variable(space),
            };
            let is_definition = linkage != Linkage::Extern;
            symbols.push(Symbol { kind, name, linkage, is_definition, item: Span::default() });
            loop {
                match self.peek()? {
                    Token::OpenBrace => self.skip_group(b'{', b'}')?,
                    Token::Comma => break,
                    Token::Semicolon => return self.take(Token::Semicolon).map(drop),
                    // The next item has begun, and must not be swallowed for want of a semicolon.
                    Token::Linkage(_) | Token::Space(_) | Token::Entry | Token::Func => return None,
                    _ => drop(self.advance()),
                }
            }
            self.advance();
        }
    }
}

/// How many bytes of `text`, which follows an `open`, reach to the end of the `close` that matches it.
fn group_length(text: &[u8], open: u8, close: u8) -> Option<usize> {
    let line_end = |at: usize| Some(at + memchr(b'\n', &text[at..])?);
    let mut depth = 1_usize;
    let mut at = 0;
    loop {
        // A search takes three bytes at most. The second one goes over a stretch that is still in the cache.
        let found = at + memchr3(open, close, b'/', &text[at..])?;
        while let Some(offset) = text.get(at..found).and_then(|stretch| memchr2(b'"', b'#', stretch)) {
            at += offset + 1;
            at = if text[at - 1] == b'#' {
                line_end(at)?
            } else {
                at + memchr2(b'"', b'\n', &text[at..])? + 1
            };
        }
        if at > found {
            continue;
        }
        at = found + 1;
        match text[found] {
            b'/' => match text.get(at) {
                Some(b'/') => at = line_end(at)?,
                Some(b'*') => at += 1 + memchr::memmem::find(&text[at + 1..], b"*/")? + 2,
                _ => {}
            },
            byte if byte == open => depth += 1,
            _ if depth == 1 => return Some(at),
            _ => depth -= 1,
        }
    }
}
