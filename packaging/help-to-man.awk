# Turns one command's --help into a man page. Takes the variables name, purpose and version.
#
# The help has "usage:" lines, paragraphs, options that start with "  -", and "example:" or
# "examples:". A paragraph that starts with "Exits" is the exit status. Other indented lines are
# kept as they are.

function escaped(text) {
  gsub(/\\/, "\\\\e", text)
  gsub(/-/, "\\\\-", text)
  gsub(/'/, "\\\\(aq", text)
  return text ~ /^\./ ? "\\&" text : text
}

function prose(text) {
  text = escaped(text)
  while (sub(/`/, "\\\\fB", text))
    sub(/`/, "\\\\fR", text)
  return text
}

function trimmed(text) {
  sub(/^ +/, "", text)
  return text
}

function add(line) {
  body[section] = body[section] line "\n"
}

function write(title, before, after) {
  if (body[title] != "")
    printf ".SH \"%s\"\n%s%s%s", title, before, body[title], after
}

/^$/ {
  if (section == "EXAMPLES")
    add("")
  else
    section = ""
  next
}

/^usage:/ || (section == "SYNOPSIS" && /^ /) {
  section = "SYNOPSIS"
  sub(/^usage:/, "")
  $0 = escaped(trimmed($0))
  if (sub(/^rdmatrace [a-z]+/, "\\\\fB&\\\\fR") && body[section] != "")
    add(".br")
  add($0)
  next
}

/^examples?:/ || section == "EXAMPLES" {
  section = "EXAMPLES"
  sub(/^examples?:/, "")
  if (NF)
    add(escaped(trimmed($0)))
  next
}

/^  -/ {
  section = "OPTIONS"
  line = trimmed($0)
  gap = index(line, "  ")
  add(".TP\n\\fB" escaped(gap ? substr(line, 1, gap - 1) : line) "\\fR")
  $0 = gap ? substr(line, gap) : ""
  first_line = 1
}

section == "OPTIONS" && (first_line || /^ /) {
  # Each of an option's values, as in "full: ...", starts a line.
  if (!first_line && $1 ~ /:$/)
    add(".br")
  if (NF)
    add(prose(trimmed($0)))
  first_line = 0
  next
}

{
  if (section == "" || section == "OPTIONS") {
    section = /^Exits/ ? "EXIT STATUS" : "DESCRIPTION"
    if (body[section] != "")
      add(".PP")
  }
  add(/^ / ? ".nf\n" prose($0) "\n.fi" : prose($0))
}

END {
  printf ".TH RDMATRACE\\-%s 1 \"\" \"%s\" \"rdmatrace manual\"\n.nh\n.ad l\n", toupper(name), version
  printf ".SH NAME\nrdmatrace\\-%s \\- %s\n", name, escaped(purpose)
  write("SYNOPSIS")
  write("DESCRIPTION")
  write("OPTIONS")
  write("EXIT STATUS")
  write("EXAMPLES", ".nf\n", ".fi\n")
  print ".SH \"SEE ALSO\"\n.BR rdmatrace (1)"
}
