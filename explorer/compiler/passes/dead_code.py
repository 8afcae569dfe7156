"""Remove what no result and no effect depends on. The driver does that after any pass, so this one needs no rule."""

from explorer.compiler.passes.driver import Pass

dead_code = Pass("dead-code")
