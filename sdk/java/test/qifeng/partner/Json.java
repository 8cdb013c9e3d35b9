package qifeng.partner;

import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;

/** Enough JSON for the checker's own lines. A missing value reads as empty, zero or false. */
final class Json {
  private final Map<String, Json> members = new TreeMap<>();
  private final List<Json> items = new ArrayList<>();
  private String text = "";

  static Json parse(String line) {
    return new Parser(line).value();
  }

  Json get(String name) {
    return members.getOrDefault(name, new Json());
  }

  List<Json> items() {
    return Collections.unmodifiableList(items);
  }

  String text() {
    return text;
  }

  long number() {
    return text.isEmpty() ? 0 : Long.parseLong(text);
  }

  byte[] bytes() {
    return Base64.getDecoder().decode(text);
  }

  static String write(Object value) {
    if (value instanceof Map) {
      StringJoiner object = new StringJoiner(",", "{", "}");
      ((Map<?, ?>) value).forEach((name, member) -> object.add(write(name) + ":" + write(member)));
      return object.toString();
    } else if (value instanceof List) {
      StringJoiner array = new StringJoiner(",", "[", "]");
      ((List<?>) value).forEach(item -> array.add(write(item)));
      return array.toString();
    } else if (value instanceof byte[]) {
      return '"' + Base64.getEncoder().encodeToString((byte[]) value) + '"';
    } else if (value instanceof String) {
      StringBuilder quoted = new StringBuilder("\"");
      for (char c : ((String) value).toCharArray()) {
        boolean plain = ' ' <= c && c <= '~' && c != '"' && c != '\\';
        quoted.append(plain ? String.valueOf(c) : String.format("\\u%04x", (int) c));
      }
      return quoted + "\"";
    }
    return String.valueOf(value);
  }

  private static final class Parser {
    private final String line;
    private int at;

    Parser(String line) {
      this.line = line;
    }

    Json value() {
      Json json = new Json();
      if (skip('{')) {
        while (!skip('}')) {
          String name = value().text;
          skip(':');
          json.members.put(name, value());
          skip(',');
        }
      } else if (skip('[')) {
        while (!skip(']')) {
          json.items.add(value());
          skip(',');
        }
      } else if (skip('"')) {
        json.text = string();
      } else {
        int start = at;
        while (",]}".indexOf(line.charAt(at)) < 0) {
          at++;
        }
        json.text = line.substring(start, at).replace("null", "");
      }
      return json;
    }

    private String string() {
      StringBuilder text = new StringBuilder();
      while (!skip('"')) {
        if (!skip('\\')) {
          text.append(line.charAt(at++));
        } else if (skip('u')) {
          text.append((char) Integer.parseInt(line.substring(at, at + 4), 16));
          at += 4;
        } else {
          text.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(line.charAt(at++))));
        }
      }
      return text.toString();
    }

    private boolean skip(char c) {
      boolean found = line.charAt(at) == c;
      at += found ? 1 : 0;
      return found;
    }
  }
}
