package qifeng.partner;

import static qifeng.partner.AnswerException.Kind.MALFORMED;

import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Base64;

/** The strict encodings and header names that requests and answers share. */
final class Wire {
  static final String TOKEN = "[-!#$%&'*+.^_`|~0-9A-Za-z]+";
  static final String HOP_BY_HOP =
      "connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade";

  private Wire() {}

  static byte[] base64(byte[] text, String what) throws AnswerException {
    try {
      byte[] bytes = Base64.getDecoder().decode(text);
      if (Arrays.equals(Base64.getEncoder().encode(bytes), text)) {
        return bytes;
      }
    } catch (IllegalArgumentException e) {
      throw MALFORMED.because(what + " is not base64");
    }
    throw MALFORMED.because(what + " is not canonical base64");
  }

  static String utf8(byte[] bytes, String what) throws AnswerException {
    try {
      return StandardCharsets.UTF_8.newDecoder().decode(ByteBuffer.wrap(bytes)).toString();
    } catch (CharacterCodingException e) {
      throw MALFORMED.because(what + " is not UTF-8");
    }
  }
}
