owner: alice
rules:
  max_rows: 200
