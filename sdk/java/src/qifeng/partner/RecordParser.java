package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.MALFORMED;

import java.nio.charset.StandardCharsets;
import java.util.TreeMap;

/** Parses records. Its grammar has only their canonical form, so nothing need be written back. */
final class RecordParser {
  static final int MAX_RECORD = 2048;
  private static final long MAX_NUMBER = (1L << 53) - 1;

  private final String record;
  private final String text;
  private int at;

  private RecordParser(String record, byte[] bytes) {
    this.record = record;
    this.text = new String(bytes, StandardCharsets.ISO_8859_1);
  }

  static Members parse(String record, byte[] bytes) throws AnswerException {
    MALFORMED.unless(bytes.length <= MAX_RECORD, "the " + record + " is over 2,048 bytes");
    RecordParser parser = new RecordParser(record, bytes);
    Members members = parser.object();
    parser.require(parser.at == bytes.length);
    return members;
  }

  private Members object() throws AnswerException {
    TreeMap<String, Object> members = new TreeMap<>();
    require(skip("{"));
    while (!skip("}")) {
      require(members.isEmpty() || skip(","));
      String name = string();
      require(members.ceilingKey(name) == null && skip(":"));
      members.put(name, value());
    }
    return new Members(record, members);
  }

  private Object value() throws AnswerException {
    switch (peek()) {
      case '{':
        return object();
      case '"':
        return string();
      default:
        return skip("true") ? Boolean.TRUE : number();
    }
  }

  private String string() throws AnswerException {
    StringBuilder value = new StringBuilder();
    require(skip("\""));
    while (!skip("\"")) {
      boolean escaped = skip("\\");
      char c = peek();
      require(escaped ? c == '"' || c == '\\' : ' ' <= c && c <= '~');
      value.append(c);
      at++;
    }
    return value.toString();
  }

  private long number() throws AnswerException {
    if (skip("0")) {
      return 0;
    }
    long value = 0;
    for (; '0' <= peek() && peek() <= '9'; at++) {
      value = value * 10 + peek() - '0';
      require(value <= MAX_NUMBER);
    }
    require(value > 0);
    return value;
  }

  private char peek() {
    return at < text.length() ? text.charAt(at) : 0;
  }

  private boolean skip(String token) {
    boolean found = text.startsWith(token, at);
    at += found ? token.length() : 0;
    return found;
  }

  private void require(boolean holds) throws AnswerException {
    if (!holds) {
      throw MALFORMED.because("the " + record + " is not a canonical record, near byte " + at);
    }
  }
}
