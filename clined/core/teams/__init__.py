"""Children and teams: their state, their tools' inputs, and the rules that they follow."""
