import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { get } from "./api";
import type { Forgotten, News } from "./curation";
import { Empty, Prose } from "./parts/basics";
import { LessonForm } from "./parts/lesson-form";
import { Remains, Toast } from "./parts/news";
import { href, type Route, refine, useRoute } from "./route";
import { SessionContext } from "./session";
import { snapshot } from "./snapshot";
import type { Status } from "./types";
import { AuditView } from "./views/audit";
import { ChecksView } from "./views/checks";
import { ImpactView } from "./views/impact";
import { LessonView } from "./views/lesson";
import { Lessons, Removed } from "./views/lessons";
import { OverviewView } from "./views/overview";
import { Pairs } from "./views/pairs";
import { ProposalsView } from "./views/proposals";
import { RecordView } from "./views/record";
import { ReportView } from "./views/report";
import { Tasks, TaskView } from "./views/tasks";
import { Ticks, TickView } from "./views/ticks";
import { date } from "./words";
import "./styles/deciding.css";

const POLL_MS = 2000;
const TABS = {
  "": "Overview",
  lessons: "Lessons",
  checks: "Checks",
  proposals: "Proposals",
  tasks: "Tasks",
  ticks: "Ticks",
  removed: "Removed",
  audit: "Audit",
  report: "Report",
};

function View({ path, parameters }: Route) {
  const [, name, id] = path.split("/");
  if (id && !/^\w+$/.test(id)) return <Empty title="There is no such page" />;
  switch (name) {
    case "":
      return <OverviewView />;
    case "lessons":
      return id ? <LessonView id={id} /> : <Lessons parameters={parameters} />;
    case "checks":
      return <ChecksView />;
    case "proposals":
      return <ProposalsView />;
    case "tasks":
      return id ? <TaskView id={id} /> : <Tasks parameters={parameters} />;
    case "ticks":
      return id ? <TickView id={id} /> : <Ticks parameters={parameters} />;
    case "impact":
      return <ImpactView parameters={parameters} />;
    case "audit":
      return <AuditView parameters={parameters} />;
    case "report":
      return <ReportView />;
    case "pairs":
      return <Pairs parameters={parameters} />;
    case "removed":
      return <Removed parameters={parameters} />;
  }
  return name === "records" && id ? <RecordView id={id} /> : <Empty title="There is no such page" />;
}

function useStatus() {
  const [status, setStatus] = useState<Status>();
  const [trouble, setTrouble] = useState("");
  const look = useCallback(async () => {
    try {
      const next = await get<Status>("/status");
      setStatus((last) => (last?.edition === next.edition ? last : next));
      setTrouble("");
    } catch (error) {
      setTrouble((error as Error).message);
    }
  }, []);
  useEffect(() => {
    look();
    const timer = setInterval(() => document.hidden || look(), POLL_MS);
    return () => clearInterval(timer);
  }, [look]);
  return { status, trouble, look };
}

/** The report of the last forget outlives a reload. It holds ids and file names, and no lesson's text. */
function useRemains() {
  const [remains, setRemains] = useState<Forgotten | null>(() =>
    JSON.parse((!snapshot && sessionStorage.getItem("remains")) || "null"),
  );
  function keep(report: Forgotten | null) {
    sessionStorage.setItem("remains", JSON.stringify(report));
    setRemains(report);
  }
  return [remains, keep] as const;
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
  if (!snapshot) localStorage.setItem("theme", root.theme);
}

export function App() {
  const route = useRoute();
  const { status, trouble, look } = useStatus();
  const [news, setNews] = useState<News>();
  const [remains, setRemains] = useRemains();
  const [adding, setAdding] = useState(false);
  const main = useRef<HTMLElement>(null);
  const shown = useRef(route.path);
  const tab = route.path.replace("/pairs", "/lessons").split("/")[1];
  const asOf = route.parameters.as_of;
  const writable = status !== undefined && !status.read_only && !asOf;

  useEffect(() => {
    document.documentElement.dataset.theme = (!snapshot && localStorage.getItem("theme")) || "";
  }, []);
  useEffect(() => {
    if (shown.current === route.path) return;
    shown.current = route.path;
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [route.path]);

  function announce(latest?: News) {
    setNews(latest);
    look();
  }

  function erased(report: Forgotten) {
    setRemains(report);
    announce();
  }

  return (
    <>
      <button type="button" class="skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <header class="top">
        <a class="brand" href={href("/")}>
          <svg viewBox="0 0 24 24" aria-hidden="true">
            <rect width="24" height="24" rx="6" />
            <path d="M5 15l4-4 3 3 7-7" />
          </svg>
          <span>{status?.name ?? "darwin-memo"}</span>
        </a>
        <nav aria-label="Views">
          {Object.entries(TABS).map(([name, label]) => (
            <a key={name} href={href(`/${name}`)} aria-current={tab === name ? "page" : undefined}>
              {label}
            </a>
          ))}
        </nav>
        <div class="tools">
          {!snapshot && (
            <label>
              As of{" "}
              <input
                type="date"
                max={new Date().toISOString().slice(0, 10)}
                value={asOf ?? ""}
                onChange={(event) => refine({ as_of: event.currentTarget.value })}
              />
            </label>
          )}
          <button type="button" aria-label="Switch between light and dark" onClick={switchTheme}>
            ◐
          </button>
          {writable && (
            <button type="button" class="primary" onClick={() => setAdding(true)}>
              Add lesson
            </button>
          )}
        </div>
      </header>
      <main ref={main} tabIndex={-1}>
        {trouble && (
          <p class="banner bad" role="alert">
            <Prose text={trouble} />
          </p>
        )}
        {asOf && (
          <p class="banner">
            The store as it was at the end of {date(asOf)}.{" "}
            <a href={href(route.path, { as_of: undefined })}>Back to today</a>
          </p>
        )}
        {status?.read_only && (
          <p class="banner">A read-only export{status.exported && ` of ${date(status.exported)}`}.</p>
        )}
        {status && (
          <SessionContext.Provider value={{ ...status, writable, announce, erased }}>
            <div role="status">
              {remains && <Remains of={remains} dismiss={() => setRemains(null)} />}
              {news && <Toast news={news} dismiss={() => setNews(undefined)} />}
            </div>
            <View key={`${route.path} ${asOf}`} {...route} />
            {adding && <LessonForm close={() => setAdding(false)} />}
          </SessionContext.Provider>
        )}
      </main>
      <footer>darwin-memo · A settlement shows association, not cause.</footer>
    </>
  );
}
