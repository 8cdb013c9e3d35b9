BCPROV ?= /usr/share/java/bcprov.jar
JAR := build/qifeng-partner.jar
# Two warnings are not about this code: newer JDKs call release 8 obsolete (options), and Debian's
# bcprov.jar names optional JARs (path). The -J flag halves the compiler's start.
JAVAC := javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -Werror \
	-Xlint:all,-options,-path -Xdoclint:all,-missing

.PHONY: all
.DELETE_ON_ERROR:

$(JAR): $(wildcard src/qifeng/partner/*.java) | $(BCPROV)
	@rm -rf build/library
	@$(JAVAC) --release 8 -cp $(BCPROV) -d build/library $^
	jar cf $@ -C build/library .

# Also the test programs, and the example, whose HTTP client needs Java 11.
all: build/programs/Call.class

build/programs/Call.class: example/Call.java $(wildcard test/qifeng/partner/*.java) $(JAR)
	$(JAVAC) --release 11 -cp $(JAR):$(BCPROV) -d $(@D) $(filter %.java,$^)

$(BCPROV):
	$(error $@ is missing: install libbcprov-java, or set BCPROV to BouncyCastle's bcprov JAR)
