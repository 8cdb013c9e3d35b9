BCPROV ?= /usr/share/java/bcprov.jar
JAR := build/qifeng-partner.jar
REPOSITORY ?= $(HOME)/.m2/repository
VERSION := $(shell sed -n 's|^  <version>\(.*\)</version>|\1|p' pom.xml)
INSTALLED := $(REPOSITORY)/qifeng/qifeng-partner/$(VERSION)
# Two warnings are not about this code: newer JDKs call release 8 obsolete (options), and Debian's
# bcprov.jar names optional JARs (path). The -J flag halves the compiler's start.
JAVAC := javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -Werror \
	-Xlint:all,-options,-path -Xdoclint:all,-missing

.PHONY: all install
.DELETE_ON_ERROR:

$(JAR): $(wildcard src/qifeng/partner/*.java) pom.xml | $(BCPROV)
	@rm -rf build/library
	@$(JAVAC) --release 8 -cp $(BCPROV) -d build/library $(filter %.java,$^)
	@mkdir -p build/library/META-INF/maven/qifeng/qifeng-partner
	@cp pom.xml build/library/META-INF/maven/qifeng/qifeng-partner
	jar cf $@ -C build/library .

# Puts the JAR and its POM where Maven and Gradle look for them.
install: $(JAR)
	mkdir -p "$(INSTALLED)"
	cp $(JAR) "$(INSTALLED)/qifeng-partner-$(VERSION).jar"
	cp pom.xml "$(INSTALLED)/qifeng-partner-$(VERSION).pom"

# Also the test programs, and the examples, whose HTTP client needs Java 11.
all: build/programs/Call.class

build/programs/Call.class: $(wildcard example/*.java) $(wildcard test/qifeng/partner/*.java) $(JAR)
	$(JAVAC) --release 11 -cp $(JAR):$(BCPROV) -d $(@D) $(filter %.java,$^)

$(BCPROV):
	$(error $@ is missing: install libbcprov-java, or set BCPROV to BouncyCastle's bcprov JAR)
