"""The viewer's documents and questions, and the reports and notebook outputs that hold them."""
