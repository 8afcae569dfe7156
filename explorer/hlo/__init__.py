"""HLO, the language. Each group of files builds only on those before it:

- Shapes and the pieces of text: shapes, scanner, shape_syntax, literals, attributes.
- What an op is: op and the table in ops, with a shape rule for each in rules/.
- The IR, which prints itself: ir, and builder to make more of it.
- From text to a checked module: documents, parser, linking, unification, verifier.
- What a module says about itself: queries, metadata, layouts, devices, sizes, trip_counts, sentences, costs/.
"""
