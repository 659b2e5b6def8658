# Turns the files of the event table into Markdown: a section per file, and a row per payload.
# A file's first comment introduces it. Any other describes the definition below it.

function plain(text) {
  gsub(/\/\*|\*\/| \* /, " ", text)
  gsub(/[ \t]+/, " ", text)
  gsub(/^ | $/, "", text)
  gsub(/[|*<]/, "\\\\&", text)
  return text
}

function field(kind, name) {
  if (kind == "RT_SITE")
    return "call site"
  if (kind == "RT_ADDRESS")
    return "`" name "_addr` (t), `" name "_port`"
  return "`" name "`" (kind in marks ? " (" marks[kind] ")" : "")
}

function fields_in(text,    list, parts, count) {
  while (match(text, /RT_[A-Z0-9_]+\([^()]*\)/)) {
    count = split(substr(text, RSTART, RLENGTH - 1), parts, /[(,] */)
    list = list (list == "" ? "" : ", ") field(parts[1], parts[count])
    text = substr(text, RSTART + RLENGTH)
  }
  return list
}

# Events share a row while they follow each other and have one payload.
function add_event(name, layout) {
  if (layout != row_layout || comment != "") {
    end_row()
    row_layout = layout
    row_note = comment != "" ? comment : notes[layout]
    delete notes[layout]
  }
  row_events = row_events (row_events == "" ? "" : ", ") "`" name "`"
}

function end_row() {
  if (row_events != "")
    printf "| %s | %s | %s |\n", row_events, fields[row_layout], row_note
  row_events = row_layout = ""
}

function define(text,    parts, macro, name) {
  split(text, parts, /[(,)][ \t]*/)
  macro = parts[1]
  name = parts[2] (macro == "RT_BATCH" ? "_batch" : "")
  if (macro == "RT_EVENT") {
    add_event(name, parts[3])
  } else {
    fields[name] = fields_in(substr(text, index(text, ",")))
    if (macro == "RT_CALL_LAYOUT")
      notes[name] = comment
    else
      add_event(name, name)
  }
  comment = ""
}

BEGIN {
  marks["RT_HEX32"] = marks["RT_HEX64"] = marks["RT_OBJECT"] = marks["RT_FLAGS32"] = marks["RT_FLAGS64"] = "x"
  marks["RT_NAME"] = marks["RT_STRING"] = "t"
  marks["RT_ENUM"] = "e"
  marks["RT_EACH"] = "s"
  marks["RT_EACH_HEX"] = "s, x"
}

FNR == 1 {
  end_row()
  title = FILENAME
  gsub(/.*\/|\.def$/, "", title)
  introduced = 0
}

/^#/ || !NF { next }

{ pending = pending " " $0 }

pending ~ /^ \/\*.*\*\/$/ {
  if (introduced++)
    comment = comment (comment == "" ? "" : " ") plain(pending)
  else
    printf "\n## %s\n\n%s\n\n| Events | Fields | Notes |\n|---|---|---|\n", title, plain(pending)
  pending = ""
}

pending ~ /^ RT_/ && gsub(/\(/, "(", pending) == gsub(/\)/, ")", pending) {
  define(substr(pending, 2))
  pending = ""
}

END { end_row() }
