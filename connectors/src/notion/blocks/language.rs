//! The languages of code blocks. Notion refuses any that is not on its list.

pub(super) const PLAIN: &str = "plain text";

const KNOWN: &str = "abap abc agda arduino assembly bash basic bnf c c# c++ clojure coffeescript coq css dart dhall \
    diff docker ebnf elixir elm erlang f# flow fortran gherkin glsl go graphql groovy haskell hcl html idris java \
    javascript json julia kotlin latex less lisp livescript lua makefile markdown markup matlab mathematica mermaid \
    nix objective-c ocaml pascal perl php powershell prolog protobuf purescript python r racket reason ruby rust sass \
    scala scheme scss shell smalltalk solidity sql swift toml typescript vb.net verilog vhdl webassembly xml yaml";

/// Notion's name for the language that follows a code fence.
pub(super) fn named(fence: &str) -> Option<&'static str> {
    let fence = fence.to_lowercase();
    let name = match fence.as_str() {
        "" | "text" | "txt" | "plain" | "plaintext" => return Some(PLAIN),
        "cpp" => "c++",
        "cs" | "csharp" => "c#",
        "dockerfile" => "docker",
        "golang" => "go",
        "js" | "jsx" => "javascript",
        "kt" => "kotlin",
        "make" => "makefile",
        "md" => "markdown",
        "proto" => "protobuf",
        "ps1" => "powershell",
        "py" => "python",
        "rb" => "ruby",
        "rs" => "rust",
        "sh" | "zsh" | "console" => "shell",
        "tex" => "latex",
        "tf" | "terraform" => "hcl",
        "ts" | "tsx" => "typescript",
        "yml" => "yaml",
        name => name,
    };
    KNOWN.split(' ').find(|known| *known == name)
}
