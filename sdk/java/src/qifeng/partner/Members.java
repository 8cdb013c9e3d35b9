package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.MALFORMED;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.bouncycastle.util.encoders.Hex;

/** A record's members. Reading one takes it out, so that {@link #end} finds those unknown. */
final class Members {
  private final String record;
  private final Map<String, Object> members;

  Members(String record, Map<String, Object> members) {
    this.record = record;
    this.members = members;
  }

  boolean has(String name) {
    return members.containsKey(name);
  }

  List<String> names() {
    return new ArrayList<>(members.keySet());
  }

  Members object(String name) throws AnswerException {
    return take(name, Members.class);
  }

  String string(String name) throws AnswerException {
    return take(name, String.class);
  }

  String string(String name, String pattern) throws AnswerException {
    String value = string(name);
    check(value.matches(pattern), name);
    return value;
  }

  String optional(String name) throws AnswerException {
    return has(name) ? string(name, ".+") : null;
  }

  boolean flag(String name) throws AnswerException {
    return has(name) && take(name, Boolean.class);
  }

  long number(String name) throws AnswerException {
    return take(name, Long.class);
  }

  long number(String name, long least, long most) throws AnswerException {
    long value = number(name);
    check(least <= value && value <= most, name);
    return value;
  }

  String hex(String name, int bytes) throws AnswerException {
    return string(name, "[0-9a-f]{" + 2 * bytes + "}");
  }

  byte[] hash(String name) throws AnswerException {
    return Hex.decode(hex(name, 32));
  }

  byte[] base64(String name) throws AnswerException {
    return Wire.base64(Sm.ascii(string(name)), "the " + record + "'s " + name);
  }

  void check(boolean holds, String name) throws AnswerException {
    if (!holds) {
      throw MALFORMED.because("the " + record + "'s " + name + " is missing or invalid");
    }
  }

  void end() throws AnswerException {
    MALFORMED.unless(members.isEmpty(), "the " + record + " has a member that it may not have");
  }

  private <T> T take(String name, Class<T> type) throws AnswerException {
    Object value = members.remove(name);
    check(type.isInstance(value), name);
    return type.cast(value);
  }
}
