"""The TextMate grammar knows the words that the compiler knows."""

import json
import re
import unittest

from command import ROOT

RULES = json.loads((ROOT / "editors/vscode/kiln.tmLanguage.json").read_text(encoding="utf-8"))["patterns"]


def scope_at_start(text):
    return next((rule["name"] for rule in RULES if "name" in rule and re.match(rule.get("match", "(?!)"), text)), "")


def listed(path, pattern):
    return re.findall(pattern, (ROOT / path).read_text(encoding="utf-8"))


class Grammar(unittest.TestCase):
    def test_reserved_words(self):
        for word in listed("grammar/lexer.re", r'"([a-z]+)" +\{ return TOKEN_'):
            self.assertRegex(scope_at_start(word), "keyword|storage|constant", word)

    def test_built_in_functions(self):
        for name in listed("compiler/front/builtins.def", r'BUILTIN\("(?!approx_)(\w+)"'):
            self.assertIn("support.function", scope_at_start(f"{name}(x)"), name)

    def test_schedule_words_are_names_elsewhere(self):
        for text in ("tile 64", "chunk (2 * C)", "unroll {"):
            self.assertIn("schedule", scope_at_start(text))
        for text in ("tile in N", "batch[i]", "out = 1", "sum + 1"):
            self.assertEqual(scope_at_start(text), "")


if __name__ == "__main__":
    unittest.main()
